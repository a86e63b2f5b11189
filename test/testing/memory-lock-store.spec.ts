import { Injectable } from '@nestjs/common';
import fc from 'fast-check';
import { WithLock } from 'nestjs-redis-lock';
import { createHook } from 'node:async_hooks';
import { globMatcher } from '../../lib/testing/glob';
import { busy, collect, isFree, lost, waiters } from '../contract/scene';
import { startProcess, startRedis } from '../support';
import type idle from './idle.fixture';
import { memoryApp } from './memory-app';

const unavailable = { name: 'LockUnavailableError' };

@Injectable()
class Orders {
  @WithLock('order:<id>', { wait: 0 })
  async pay(id: string, work?: () => unknown) {
    await work?.();
    return `paid ${id}`;
  }
}

describe('occupy', () => {
  it('keeps a guarded method out until the key is freed, with no init()', async () => {
    const { store, get } = await memoryApp(undefined, [Orders]);
    const free = store.occupy('order:1');
    await expect(get(Orders).pay('1')).rejects.toMatchObject(busy);
    expect(await get(Orders).pay('2')).toBe('paid 2');
    free();
    expect(await get(Orders).pay('1')).toBe('paid 1');
  });

  it('wakes the waiter when freed, and frees nobody else at a second call', async () => {
    const { store, locks } = await memoryApp();
    const free = store.occupy('key');
    const waiter = locks.acquire('key', { wait: Infinity });
    await waiters(locks, 'key');
    free();
    const lock = await waiter;
    free();
    expect(await lock.release()).toBe(true);
  });

  it('refuses a key that is held, or is no key', async () => {
    const { store, locks } = await memoryApp();
    await locks.withLock('key', () => expect(() => store.occupy('key')).toThrow(/"key": it is held.*lose/));
    expect(() => store.occupy(undefined as any)).toThrow(/must be a string/);
  });
});

describe('lose', () => {
  it('aborts the signal at once, and fails the call', async () => {
    const { store, locks, get } = await memoryApp(undefined, [Orders]);
    const onAbort = jest.fn();
    const call = get(Orders).pay('1', () => {
      locks.current()!.signal.addEventListener('abort', onAbort);
      expect(store.lose('order:1')).toBe(true);
      expect(onAbort).toHaveBeenCalledTimes(1);
    });
    await expect(call).rejects.toMatchObject({ ...lost('taken'), result: 'paid 1' });
    expect(store.lose('order:1')).toBe(false);
  });
});

describe('setAvailable', () => {
  it('fails every call as unavailable, never as busy or skipped', async () => {
    const { store, locks } = await memoryApp();
    store.occupy('key');
    store.setAvailable(false);
    const calls = [
      locks.tryAcquire('key'),
      locks.withLock('key', jest.fn(), { onBusy: 'skip' }),
      locks.inspect('key'),
      locks.forceRelease('key'),
      collect(locks.list()),
    ];
    await Promise.all(calls.map((call) => expect(call).rejects.toMatchObject(unavailable)));
  });

  it('serves a waiter once it is back, and finishes a release that failed', async () => {
    const { store, locks } = await memoryApp();
    const lock = await locks.acquire('key');
    store.setAvailable(false);
    const waiter = locks.withLock('key', () => 'in', { wait: Infinity });
    expect(await lock.release()).toBe(true);
    store.setAvailable(true);
    expect(await waiter).toBe('in');
  });

  it('forgets a waiter that gave up during the outage', async () => {
    const { store, locks } = await memoryApp();
    const other = await memoryApp(store);
    const free = store.occupy('key');
    const cancel = new AbortController();
    const waiter = other.locks.acquire('key', { signal: cancel.signal });
    await waiters(locks, 'key');
    store.setAvailable(false);
    cancel.abort('gone');
    await expect(waiter).rejects.toBe('gone');
    store.setAvailable(true);
    free();
    expect(await isFree(locks, 'key')).toBe(true);
  });
});

it.each([
  ['holder', 'LockBusyError'],
  ['outage', 'LockUnavailableError'],
] as const)('keeps the process alive while a call waits (%s), and no longer', async (obstacle, error) => {
  const child = await startProcess<typeof idle>(require.resolve('./idle.fixture'));
  await child.call.start(obstacle);
  await child.unref();
  expect(await child.exited).toBe(0);
  expect(child.output()).toContain(error);
});

it('makes nothing on import that jest would report as an open handle', () => {
  const resources: { hasRef?(): boolean }[] = [];
  const hook = createHook({ init: (_id, _type, _trigger, resource) => resources.push(resource) }).enable();
  jest.isolateModules(() => jest.requireActual('nestjs-redis-lock/testing'));
  hook.disable();
  expect(resources.map((resource) => resource.hasRef?.())).toEqual([false]);
});

it('matches patterns as Redis does', async () => {
  const { admin } = await startRedis();
  const keys = ['a', 'b', 'ab', 'a.b', 'abc', 'a*', 'a?', '[a]', 'a\\', 'a\nb', 'é', '-', '^', 'a:b:c'];
  await admin.mset(keys.flatMap((key) => [key, '']));
  const parts = [...'abc.:é**??]^-', '\\*', '\\\\', '\\[', '[ab]', '[^a]', '[c-a]', '[\\]*]', '[]'];
  const patterns = fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 3 });
  const agrees = fc.asyncProperty(patterns, async (pattern) => {
    const glob = pattern.join('');
    expect(keys.filter(globMatcher(glob)).sort()).toEqual((await admin.keys(glob)).sort());
  });
  await fc.assert(agrees, { seed: 1, numRuns: 500 });
});
