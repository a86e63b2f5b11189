import fc from 'fast-check';
import { waitFor } from '../support';
import { commandCalls, isFree, LONG_LEASE, newKey, queued, range, scriptCalls, startFleet } from './fleet';

let { redis, locks, other } = {} as Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => ({ redis, locks, other } = await startFleet(LONG_LEASE)));

const cartOf = (size: number, name = newKey()) => range(size).map((index) => `${name}:${1000 + index}`);

const releases = () => commandCalls(redis, 'hdel');

describe('a call with many keys', () => {
  it('keeps exactly the keys before the one it waits for, whoever holds that', async () => {
    const holders = fc.array(fc.constantFrom('', '', '', 'here', 'there'), { minLength: 2, maxLength: 12 });
    const property = fc.asyncProperty(holders, async (states) => {
      const keys = cartOf(states.length);
      const held = await Promise.all(
        states.map((state, index) => state && (state === 'here' ? locks : other).acquire(keys[index])),
      );
      const call = locks.acquire(keys.toReversed(), { wait: '1m' });
      for (const [index, lock] of held.entries()) {
        if (!lock) continue;
        await queued(other, keys[index]);
        const taken = () => Promise.all(keys.map((key) => redis.admin.exists(`lock:${key}`)));
        const expected = states.map((state, place) => Number(place <= index || state !== ''));
        await waitFor(async () => `${await taken()}` === `${expected}`);
        await lock.release();
      }
      const all = await call;
      for (const key of keys) {
        expect((await other.inspect(key))?.holders).toMatchObject([{ fencingToken: all.fencingToken }]);
      }
      for (const lock of held) if (lock) expect(all.fencingToken).toBeGreaterThan(lock.fencingToken);
      expect(await all.release()).toBe(true);
      for (const key of keys) expect(await isFree(other, key)).toBe(true);
    });
    await fc.assert(property, { seed: 11, numRuns: 25, endOnFailure: true });
  });

  it('does not need a round trip for each key after a busy one', async () => {
    const keys = cartOf(1000);
    const lock = await other.acquire(keys[0]);
    const call = locks.acquire(keys, { wait: '1m' });
    await queued(other, keys[0]);
    const before = await scriptCalls(redis);
    await lock.release();
    const all = await call;
    expect((await scriptCalls(redis)) - before).toBeLessThan(60);
    await all.release();
  });

  it('needs few round trips with no time to wait, and keeps nothing if the last key is busy', async () => {
    const keys = cartOf(1000);
    const before = await scriptCalls(redis);
    const all = await locks.tryAcquire(keys);
    expect((await scriptCalls(redis)) - before).toBeLessThan(60);
    expect(await all?.release()).toBe(true);

    await using last = await other.acquire(keys[999]);
    expect(await locks.tryAcquire(keys)).toBeNull();
    await waitFor(async () => (await redis.admin.exists(keys.map((key) => `lock:${key}`))) === 1);
    expect(last.isHeld).toBe(true);
  });

  it('gives back no more than a few grants per key, however many are busy', async () => {
    const keys = cartOf(400);
    const held = await Promise.all(
      keys.filter((_, index) => index % 10 === 0).map((key) => other.acquire(key)),
    );
    const before = await releases();
    const call = locks.acquire(keys, { wait: '1m' });
    for (const lock of held) {
      await queued(other, lock.key);
      await lock.release();
    }
    const all = await call;
    expect((await releases()) - before).toBeLessThan(4 * keys.length);
    await all.release();
  });
});
