import { aborted, gate, sleep } from '../../support';
import { isFree, LEASE, lost, type Behaviour } from '../scene';

export function leases(it: Behaviour) {
  it('renews a lease for as long as the work takes', async ({ b, brief, key }) => {
    await brief.withLock(key, async (lock) => {
      const until = performance.now() + 2 * LEASE;
      while (performance.now() < until) {
        expect(await isFree(b, key)).toBe(false);
        await sleep(200);
      }
      expect(lock.isHeld).toBe(true);
    });
    expect(await isFree(b, key)).toBe(true);
  });

  it('renews readers and every key of a list', async ({ b, brief, key }) => {
    const keys = [`${key}x`, `${key}y`];
    const locks = [await brief.acquire(keys), await brief.acquire(key, { mode: 'read' })];
    await sleep(1.5 * LEASE);
    for (const one of [key, ...keys]) expect(await isFree(b, one)).toBe(false);
    for (const lock of locks) expect(await lock.release()).toBe(true);
  });

  it('tells a holder whose key was taken, and leaves the new holder alone', async ({
    b,
    brief,
    key,
    remove,
  }) => {
    const [held, taken] = [gate(), gate()];
    const call = brief.withLock(key, async (lock) => {
      held.open();
      expect(await aborted(lock.signal)).toMatchObject(lost('taken'));
      expect(lock.isHeld).toBe(false);
      await taken.opened;
      return 'committed';
    });
    await held.opened;
    await remove(key);
    const next = await b.acquire(key);
    taken.open();
    await expect(call).rejects.toMatchObject({ ...lost('taken'), result: 'committed' });
    expect(await next.release()).toBe(true);
  });

  it('rejects when only the release finds the key gone', async ({ a, key, remove }) => {
    await expect(a.withLock(key, () => remove(key))).rejects.toMatchObject(lost('taken'));
  });

  it('ends a fixed lease, and wakes the waiter with no message', async ({ a, b, key }) => {
    const lock = await a.acquire(key, { lease: LEASE });
    const next = await b.acquire(key);
    expect(lock.isHeld).toBe(false);
    expect(await aborted(lock.signal)).toMatchObject(lost('expired'));
    expect(next.fencingToken).toBeGreaterThan(lock.fencingToken);
    expect(await lock.release()).toBe(false);
    expect(await next.release()).toBe(true);
  });

  it('extends a fixed lease', async ({ a, b, key }) => {
    const lock = await a.acquire(key, { lease: 1.5 * LEASE });
    await lock.extend('1m');
    await sleep(1.75 * LEASE);
    expect(await isFree(b, key)).toBe(false);
    expect(await lock.release()).toBe(true);
  });

  it('takes the lock from work that hangs past maxHold', async ({ a, b, key }) => {
    const call = a.withLock(key, () => gate().opened, { maxHold: 300 });
    await expect(call).rejects.toMatchObject(lost('max-hold'));
    expect(await b.withLock(key, () => 'in')).toBe('in');
  });

  it('returns at once under minHold, but keeps others out', async ({ a, b, key }) => {
    const options = { minHold: '1m', onBusy: 'skip' } as const;
    const runs = await Promise.all([a, b].map((locks) => locks.withLock(key, () => 'ran', options)));
    expect(runs.filter(Boolean)).toEqual(['ran']);
    expect([await isFree(a, key), await isFree(b, key)]).toEqual([false, false]);
    await a.forceRelease(key);
  });

  it('lets the next in when minHold ends, and not before, even after a throw', async ({ a, b, key }) => {
    const start = performance.now();
    const call = a.withLock(key, () => Promise.reject(new Error('failed')), { minHold: LEASE });
    await expect(call).rejects.toThrow('failed');
    // Redis counts in whole milliseconds.
    expect(await b.withLock(key, () => performance.now() - start)).toBeGreaterThan(LEASE - 2);
  });
}
