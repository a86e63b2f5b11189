import { Global, Module } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { Queue } from 'bullmq';
import { LockService, LockUnavailableError, RedisLockModule } from 'nestjs-redis-lock';
import { aborted, gate, onCleanup, sleep, startProcess, waitFor } from '../support';
import type start from './shutdown.fixture';
import { useRedis } from './support';

const world = useRedis();

/** A module that records its hooks, and takes a lock in the last of them. */
function neighbour(name: string, seen: string[], imports: any[] = []) {
  @Module({ imports })
  class Neighbour {
    constructor(readonly injector: ModuleRef) {}
    onModuleDestroy = () => seen.push(`destroy ${name}`);
    onApplicationShutdown = () =>
      this.injector.get(LockService, { strict: false }).withLock(name, () => seen.push(`locked ${name}`));
  }
  if (name.startsWith('global')) Global()(Neighbour);
  return Neighbour;
}

describe('shutdown', () => {
  it.each(['first', 'last', 'nested'])(
    'comes before and after all modules when imported %s',
    async (place) => {
      const seen: string[] = [];
      const lock = RedisLockModule.forRoot(world.redis.options);
      const deep = neighbour('deep', seen, [neighbour('deeper', seen, place === 'nested' ? [lock] : [])]);
      const others = [neighbour('global 1', seen), deep, neighbour('global 2', seen)];
      const imports = { first: [lock, ...others], last: [...others, lock], nested: others }[place];
      const module = await Test.createTestingModule({
        imports: [neighbour('root', seen, imports)],
      }).compile();
      const locks = (await module.init()).get(LockService);

      const resigned = gate();
      const leader = locks.lead('leader', (term) => aborted(term.signal).then(() => resigned.open()));
      const holder = locks.withLock('work', () =>
        resigned.opened.then(() => sleep(50)).then(() => seen.push('ended')),
      );
      await waitFor(() => leader.isLeader && locks.held().length === 2);
      await Promise.all([module.close(), holder]);

      expect(seen.map((step) => step.split(' ')[0])).toEqual([
        'ended',
        ...Array(5).fill('destroy'),
        ...Array(5).fill('locked'),
      ]);
      await expect(locks.acquire('work')).rejects.toThrow(LockUnavailableError);
    },
  );

  it('lets a module release its own lock in onModuleDestroy', async () => {
    const owner = { onModuleDestroy: () => lock.release() };
    const providers = [{ provide: 'owner', useValue: owner }];
    const { locks, logs, close } = await world.boot({ providers }, { shutdownTimeout: Infinity });
    const lock = await locks.acquire('own');
    await close();
    expect([await world.isLocked('own'), logs.warn]).toEqual([false, []]);
  });

  it('aborts and names a holder that outlasts shutdownTimeout, and leaves its lease', async () => {
    const { locks, logs, close } = await world.boot({}, { shutdownTimeout: 50 });
    const outcome = locks.withLock('slow', (lock) => aborted(lock.signal)).catch((error) => error);
    await waitFor(() => locks.held().length);
    await close();
    expect(await outcome).toMatchObject({ name: 'LockLostError', reason: 'shutdown' });
    expect(logs.warn.join()).toContain('"slow"');
    expect(await world.isLocked('slow')).toBe(true);
  });

  it('finishes requests and queue jobs after SIGTERM, and then lets the process exit', async () => {
    const { host, port } = world.redis;
    const server = await startProcess<typeof start>(require.resolve('./shutdown.fixture'), host, port);
    const queue = new Queue('jobs', { connection: { host, port } });
    onCleanup(() => queue.close());
    const url = await server.call.url();
    await server.unref();

    const jobs = await queue.addBulk(['early', 'late'].map((name) => ({ name, data: {} })));
    const responses = ['early', 'late'].map((path) =>
      fetch(`${url}/${path}`, { headers: { connection: 'close' } }),
    );
    await waitFor(() => server.reports.length === 4);

    expect(await server.kill('SIGTERM')).toBe(0);
    for (const response of responses) expect(await (await response).text()).toBe('true');
    for (const job of jobs) expect((await queue.getJob(job.id!))!.returnvalue).toBe(true);
    for (const key of ['request', 'late-request', 'early-job', 'late-job'])
      expect(await world.isLocked(key)).toBe(false);
    expect(server.output()).toBe('');
  });
});
