// Only compiled. Each expected error shows that a type has not decayed to `any`.
import { Redis } from 'ioredis';
import { type Lock, type LockService, type LockStore, RedisLockModule, WithLock } from 'nestjs-redis-lock';
import { MemoryLockStore } from 'nestjs-redis-lock/testing';

export const store: LockStore = new MemoryLockStore();

export const withOwnClient = (redis: Redis) => RedisLockModule.forRoot({ redis });

export async function calls(locks: LockService) {
  await using lock: Lock = await locks.acquire(['a', 'b'], { wait: '1s' });
  const token: number = await locks.withLock('c', async () => lock.fencingToken);
  // @ts-expect-error A call that may be skipped may give `undefined`.
  const skipped: number = await locks.withLock('c', async () => token, { onBusy: 'skip' });
  // @ts-expect-error No such option.
  await locks.acquire('d', { ttl: skipped });
}

export class Service {
  // @ts-expect-error It returns no promise.
  @WithLock('key')
  synchronous(): number {
    return 1;
  }
}
