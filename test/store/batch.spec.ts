import fc from 'fast-check';
import { boot, keysIn, LONG_LEASE, ownKey, startFleet } from '../engine/fleet';

let { redis, other } = {} as Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => ({ redis, other } = await startFleet(LONG_LEASE)));

/** What a key may be like before the calls, and whether a caller that tries once then gets it. */
const STATES = {
  free: { prepare: () => {}, isGranted: true },
  held: { prepare: (key) => other.acquire(key), isGranted: false },
  foreign: { prepare: (key) => redis.admin.set(`lock:${key}`, 'theirs', 'EX', 300), isGranted: false },
  reserved: { prepare: (key) => redis.admin.eval(RESERVE, 1, ownKey(`q${key}`)), isGranted: false },
};
const RESERVE = `redis.call('SET', KEYS[1], cmsgpack.pack({
  { owner = 'a:b', arrival = 1, offset = 0, mode = 'w', permits = 1, waiters = 1, due = 8e12, told = true }
}))`;

describe('the calls of one tick', () => {
  it.each(['+copy', '-copy'])('each get what they would get alone, with the right %s', async (right) => {
    await redis.admin.acl('SETUSER', 'app', 'on', '>app', '~*', '&*', '+@all', right);
    const { host, port } = redis;
    const { locks } = await boot({ redis: { host, port, username: 'app', password: 'app' }, ...LONG_LEASE });
    const names = Object.keys(STATES) as (keyof typeof STATES)[];
    // Some runs lack some states, since a batch with no queue in it takes a shorter way.
    const states = fc
      .subarray(names, { minLength: 1 })
      .chain((some) => fc.array(fc.constantFrom(...some), { minLength: 1, maxLength: 100, size: 'max' }));

    const property = fc.asyncProperty(states, async (chosen) => {
      await Promise.all(other.held().map((lock) => lock.release()));
      await redis.admin.flushall();
      await Promise.all(chosen.map((state, index) => STATES[state].prepare(`${index}`)));
      const locksIn = async () => (await keysIn(redis)).filter((name) => name !== 'lock:\xfft');
      const before = await locksIn();

      const got = await Promise.all(chosen.map((_, index) => locks.tryAcquire(`${index}`)));
      expect(got.map(Boolean)).toEqual(chosen.map((state) => STATES[state].isGranted));
      const granted = got.filter((lock) => lock !== null);
      const infos = await Promise.all(granted.map(({ key }) => other.inspect(key)));
      expect(infos).toMatchObject(granted.map(({ fencingToken }) => ({ holders: [{ fencingToken }] })));
      expect(infos.every((info) => info!.ttl > 200_000 && info!.ttl <= 300_000)).toBe(true);

      // One that is forced out takes none of its batch with it.
      if (granted.length > 0) await other.forceRelease(granted[0].key);
      const kept = await Promise.all(granted.map((lock) => lock.release()));
      expect(kept).toEqual(granted.map((_, index) => index > 0));
      expect(await locksIn()).toEqual(before);
    });
    await fc.assert(property, { seed: 7, numRuns: 30, endOnFailure: true });
  });
});
