import {
  failureOf,
  isFree,
  LEASE,
  lost,
  neverDuring,
  newKey,
  queued,
  startFleet,
  startPeer,
} from '../engine/fleet';
import { waitFor } from '../support';

let { redis, locks } = {} as Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => ({ redis, locks } = await startFleet({ wait: '30s', watchdog: { thread: false } })));

/** Another process whose work blocks its event loop from the first statement. */
async function startBlocking(ms: number, watchdog = {}, terms = {}) {
  const [key, peer] = [newKey(), await startPeer({ ...redis.options, watchdog })];
  // By the clock: on waking it releases at once, and news of that may come before its reply.
  const blockedUntil = performance.now() + ms;
  const outcome = failureOf(peer.call.block(key, ms, terms));
  await waitFor(() => peer.reports.length);
  return { key, outcome, mayBeAwake: () => performance.now() >= blockedUntil };
}

describe('a blocked event loop', () => {
  it.concurrent('keeps its lock for three leases, and isHeld is true afterwards', async () => {
    const { key, outcome } = await startBlocking(3 * LEASE);
    await neverDuring(2 * LEASE, () => isFree(locks, key));
    expect(await outcome).toEqual({ name: 'no error', value: true });
  });

  it.concurrent.each([
    ['maxStall', { maxStall: 300 }, {}, 'expired'],
    ['maxHold', { timeout: '1m' }, { maxHold: 300 }, 'max-hold'],
    ['its lease, with no thread', { thread: false }, {}, 'expired'],
  ])('lets another process in past %s, and rejects when it wakes', async (_, watchdog, terms, reason) => {
    const { key, outcome, mayBeAwake } = await startBlocking(5 * LEASE, watchdog, terms);
    await using lock = await locks.acquire(key);
    expect(mayBeAwake()).toBe(false);
    expect(await outcome).toMatchObject(lost(reason));
    expect(lock.isHeld).toBe(true);
  });

  it.concurrent('does not start work on a grant that ran out before it was read', async () => {
    const [key, peer] = [newKey(), await startPeer(redis.options)];
    await peer.call.getsIn(key);
    const call = peer.call.blockWhileGranted(key, 2 * LEASE);
    await waitFor(() => redis.admin.exists(`lock:${key}`));
    const lock = await locks.acquire(key);
    await queued(locks, key);
    await lock.release();
    expect(await call).toBeGreaterThan(lock.fencingToken);
  });
});

describe('a frozen process', () => {
  it.concurrent('knows at once on waking that its lease ran out', async () => {
    const [key, peer] = [newKey(), await startPeer(redis.options)];
    await peer.call.acquire(key);
    peer.pause();
    await using _ = await locks.acquire(key);
    const answer = peer.call.isHeld(key);
    peer.resume();
    expect([await answer, await peer.call.release(key)]).toEqual([false, false]);
  });
});
