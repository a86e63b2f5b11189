import { aborted, gate, waitFor } from '../support';
import {
  createTappedApp,
  failureOf,
  isFree,
  LONG_LEASE,
  neverDuring,
  newKey,
  queued,
  startFleet,
  unavailable,
} from './fleet';

let fleet: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => void (fleet = await startFleet(LONG_LEASE)));

/** An application on real Redis that reads the reply to its first claim only after `letThrough()`. */
async function appWithSlowReply(options = {}) {
  const [arrived, door, told] = [gate(), gate(), gate()];
  const settings = { ...fleet.redis.options, ...LONG_LEASE, ...options };
  const app = await createTappedApp(fleet, settings, (session, client) => {
    const { claim } = session;
    session.claim = (first, done) => {
      delete session.claim;
      claim.call(session, first, (result) => (arrived.open(), door.opened.then(() => done(result))));
    };
    for (const message of ['wake', 'revoke']) {
      const hear = client.inbox[message].bind(client.inbox);
      client.inbox[message] = (...args) => (hear(...args), told.open());
    }
  });
  return { ...app, key: newKey(), replied: arrived.opened, told: told.opened, letThrough: door.open };
}

describe('a claim whose reply is on its way', () => {
  it('keeps the second caller of its process out, and serves it next', async () => {
    const { locks, key, replied, letThrough } = await appWithSlowReply();
    const [first, work] = [locks.acquire(key), jest.fn(() => 'second')];
    const second = locks.withLock(key, work);
    await replied;
    letThrough();
    const lock = await first;
    await neverDuring(100, () => work.mock.calls.length);
    expect(await lock.release()).toBe(true);
    expect(await second).toBe('second');
  });

  it('is not trusted if its holder was forced out meanwhile', async () => {
    const { locks, key, replied, told, letThrough } = await appWithSlowReply();
    const call = locks.withLock(key, (lock) => lock.fencingToken, { wait: '1m' });
    await replied;
    await fleet.other.forceRelease(key);
    const usurper = await fleet.other.acquire(key);
    await told;
    letThrough();
    await queued(fleet.other, key);
    await usurper.release();
    expect(await call).toBeGreaterThan(usurper.fencingToken);
  });

  it('makes its call start over if another of its keys was lost meanwhile', async () => {
    const { locks, key, replied, told, letThrough } = await appWithSlowReply();
    const call = locks.withLock([key, `${key}+`], () => isFree(fleet.other, `${key}+`), { wait: '1m' });
    await replied;
    await fleet.other.forceRelease(`${key}+`);
    await told;
    letThrough();
    expect(await call).toBe(false);
  });

  it('heeds a message that overtakes its refusal', async () => {
    const { locks, key, replied, told, letThrough } = await appWithSlowReply();
    const lock = await fleet.other.acquire(key);
    const call = locks.withLock(key, () => 'in', { wait: Infinity });
    await replied;
    await lock.release();
    await told;
    letThrough();
    expect(await call).toBe('in');
  });

  it('can be cancelled, and its grant goes back', async () => {
    const { locks, key, replied, letThrough } = await appWithSlowReply();
    const controller = new AbortController();
    const call = failureOf(locks.acquire(key, { signal: controller.signal, wait: Infinity }));
    await replied;
    controller.abort('enough');
    expect(await call).toBe('enough');
    letThrough();
    await waitFor(() => isFree(fleet.other, key));
  });

  it.each([0, 100])('is given up after a wait of %i ms and redisTimeout', async (wait) => {
    const { locks, key, replied, letThrough } = await appWithSlowReply({ redisTimeout: 700 });
    const call = failureOf(locks.acquire(key, { wait }));
    await replied;
    expect(await call).toMatchObject(unavailable(/in time/));
    letThrough();
    await waitFor(() => isFree(fleet.other, key));
  });

  it('is refused when the application closes', async () => {
    const { locks, key, replied, close } = await appWithSlowReply();
    const call = failureOf(locks.acquire(key, { wait: Infinity }));
    await replied;
    await close();
    expect(await call).toMatchObject(unavailable(/closing/));
  });
});

it('the late release of a lost lock leaves the next lock of its process alone', async () => {
  const { locks, other } = fleet;
  const key = newKey();
  const first = await locks.acquire(key);
  await other.forceRelease(key);
  await aborted(first.signal);
  const next = await locks.acquire(key);

  expect(await first.release()).toBe(false);
  expect(await isFree(other, key)).toBe(false);
  expect(locks.held()).toEqual([next]);
  expect(await next.release()).toBe(true);
});
