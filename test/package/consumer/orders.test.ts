// A user's own tests, under the user's own jest.
import 'reflect-metadata';
import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { LockBusyError, LockService, LockStore, RedisLockModule, WithLock } from 'nestjs-redis-lock';
import { MemoryLockStore } from 'nestjs-redis-lock/testing';

const lease = Number(process.env.LEASE);

@Injectable()
class OrderService {
  constructor(private readonly locks: LockService) {}

  @WithLock('order:<id>', { wait: 0 })
  async pay(id: string, blockFor = 0) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, blockFor);
    return this.locks.isHeld(`order:${id}`);
  }
}

const testingModule = () =>
  Test.createTestingModule({
    imports: [RedisLockModule.forRoot({ redis: process.env.REDIS_URL, watchdog: { timeout: lease } })],
    providers: [OrderService],
  });

it('keeps the lock through a blocked event loop', async () => {
  const module = await testingModule().compile();
  expect(await module.get(OrderService).pay('jest', 2 * lease)).toBe(true);
  await module.close();
}, 60_000);

it('locks in memory', async () => {
  const store = new MemoryLockStore();
  const module = await testingModule().overrideProvider(LockStore).useValue(store).compile();
  const free = store.occupy('order:1');
  await expect(module.get(OrderService).pay('1')).rejects.toThrow(LockBusyError);
  free();
  expect(await module.get(OrderService).pay('1')).toBe(true);
}, 60_000);
