import { Inject, Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { LockService, LockWatchdog, RedisLockModule, WithLock } from 'nestjs-redis-lock';
import { host, onCleanup, reservePort } from '../support';
import { createApp } from '../support/app';
import { useRedis } from './support';

const world = useRedis();

async function compile(...imports) {
  const module = await Test.createTestingModule({ imports }).compile();
  onCleanup(() => module.close());
  return module;
}

@Injectable()
class Config {
  createRedisLockOptions() {
    return { ...world.redis.options, keyPrefix: 'lock:own:' };
  }

  /** With this, a decorator that depended on the engine would make a cycle. */
  @WithLock('reload')
  async reload() {}
}

@Module({ providers: [Config], exports: [Config] })
class ConfigModule {}

describe('RedisLockModule', () => {
  it.each([
    ['useClass', { useClass: Config }],
    ['useExisting', { imports: [ConfigModule], useExisting: Config }],
    [
      'useFactory',
      { imports: [ConfigModule], inject: [Config], useFactory: async (c) => c.createRedisLockOptions() },
    ],
  ])('takes its options by %s', async (_, options) => {
    const locks = (await compile(RedisLockModule.forRootAsync(options))).get(LockService);
    expect(await locks.withLock('a', () => world.isLocked('own:a'))).toBe(true);
  });

  it('provides its services to modules that do not import it', async () => {
    @Injectable()
    class User {
      @Inject() locks!: LockService;
      @Inject() watchdog!: LockWatchdog;
    }
    @Module({ providers: [User] })
    class Feature {}
    const { locks, watchdog } = (await compile(Feature, RedisLockModule.forRoot(world.redis.options))).get(
      User,
    );
    expect(await locks.withLock('a', () => watchdog.stats())).toEqual({
      watched: 1,
      renewals: 0,
      failures: 0,
    });
  });

  it('fails the boot for a wrong option, no options, or a second configuration', async () => {
    const { options } = world.redis;
    const { forRoot, forRootAsync } = RedisLockModule;
    await expect(compile(forRoot({ ...options, wait: 'long' }))).rejects.toThrow('"wait"');
    await expect(compile(forRoot({ redis: undefined }))).rejects.toThrow('"redis"');
    await expect(compile(forRootAsync({ useFactory: () => undefined! }))).rejects.toThrow('gave no options');
    await expect(compile(forRoot(options), forRoot(options))).rejects.toThrow('more than once');
    expect(() => forRootAsync({})).toThrow('needs useFactory');
  });

  it('boots while Redis is down, and then runs nothing unlocked', async () => {
    const { get } = await createApp(
      { redis: { host, port: await reservePort() }, wait: 0, redisTimeout: 200 },
      [Config],
    );
    await expect(get(Config).reload()).rejects.toMatchObject({ name: 'LockUnavailableError', status: 503 });
  });
});

describe('LockService', () => {
  it('rejects bad input before it takes anything', async () => {
    const { locks } = await world.boot();
    const work = jest.fn();
    await expect(locks.withLock('', work)).rejects.toMatchObject({ name: 'LockKeyError' });
    await expect(locks.withLock('a', work, { ttl: 1 } as never)).rejects.toThrow('"ttl"');
    await expect(locks.withLock('a', Promise.resolve() as never)).rejects.toThrow('must be a function');
    await expect(locks.acquire('a', { onBusy: 'skip' })).rejects.toThrow('use tryAcquire');
    await expect(locks.forceRelease('a', { id: 'x' } as never)).rejects.toThrow('"id"');
    expect([work.mock.calls, locks.held()]).toEqual([[], []]);
  });

  it("tries once in tryAcquire, whatever the module's wait and the other options", async () => {
    const { locks } = await world.boot({}, { wait: Infinity });
    await world.occupy('a');
    expect([await locks.tryAcquire('a'), await locks.tryAcquire('a', { lease: 100 })]).toEqual([null, null]);
  });
});
