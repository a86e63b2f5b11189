import { gate } from '../../support';
import { busy, crowd, isFree, overlapMeter, type Behaviour } from '../scene';

export function reentry(it: Behaviour) {
  it('lets a nested call in under the same token, and keeps the lock after it', async ({ a, b, key }) => {
    await a.withLock(key, async (outer) => {
      expect(await a.withLock(key, (inner) => inner.fencingToken, { wait: 0 })).toBe(outer.fencingToken);
      expect([a.isHeld(key), b.isHeld(key)]).toEqual([true, false]);
      expect(a.current()?.key).toBe(key);
      expect(await isFree(b, key)).toBe(false);
    });
    expect(a.isHeld(key)).toBe(false);
    expect(await isFree(b, key)).toBe(true);
  });

  it('makes the children of one holder take turns', async ({ a, key }) => {
    const meter = overlapMeter();
    await a.withLock(key, () => crowd([a], 5, () => a.withLock(key, meter.work)));
    expect(meter).toMatchObject({ most: 1, tokens: { length: 5 } });
  });

  it('treats a nested call as a stranger when it asks for that', async ({ a, key }) => {
    const nested = () => a.withLock(key, () => {}, { reentrant: false, wait: 50 });
    await expect(a.withLock(key, nested)).rejects.toMatchObject(busy);
  });

  it('re-enters an acquired lock only inside run()', async ({ a, key }) => {
    const lock = await a.acquire(key);
    const nested = () => a.withLock(key, () => 'in', { wait: 0 });
    await expect(nested()).rejects.toMatchObject(busy);
    expect(await lock.run(nested)).toBe('in');
    await lock.release();
  });

  it('gives no rights to context that outlives its hold', async ({ a, b, key }) => {
    const later = gate();
    const { leftover } = await a.withLock(key, () => ({ leftover: later.opened.then(() => isFree(a, key)) }));
    const other = await b.acquire(key);
    later.open();
    expect(await leftover).toBe(false);
    await other.release();
  });

  it('allows a read inside a write, and refuses a write inside a read at once', async ({ a, key }) => {
    const read = <T>(work: () => T) => a.withLock(key, work, { mode: 'read' });
    expect(await a.withLock(key, () => read(() => 'in'))).toBe('in');
    const work = jest.fn();
    await expect(read(() => a.withLock(key, work))).rejects.toThrow(/read/);
    expect(work).not.toHaveBeenCalled();
  });
}
