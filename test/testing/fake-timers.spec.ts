import type { Lock } from 'nestjs-redis-lock';
import { busy, crowd, isFree, lost } from '../contract/scene';
import { gate } from '../support';
import { memoryApp } from './memory-app';

type App = Awaited<ReturnType<typeof memoryApp>>;

const advance = (ms: number) => jest.advanceTimersByTimeAsync(ms);

/** Expects the call to fail after `ms`, and not a millisecond before. */
async function failsAfter(ms: number, call: Promise<unknown>, error: object) {
  const failed = jest.fn();
  call.catch(failed);
  await advance(ms - 1);
  expect(failed).not.toHaveBeenCalled();
  await advance(1);
  expect(failed.mock.calls).toMatchObject([[error]]);
}

describe.each(['before', 'after'])('with timers faked %s compile()', (when) => {
  let a: App, b: App;

  beforeEach(async () => {
    if (when === 'before') jest.useFakeTimers();
    a = await memoryApp();
    b = await memoryApp(a.store);
    if (when === 'before') return;
    await a.locks.withLock('on real timers', () => {});
    jest.useFakeTimers();
  });

  afterEach(async () => {
    try {
      await Promise.all([a.close(), b.close()]);
      expect(jest.getTimerCount()).toBe(0);
    } finally {
      jest.useRealTimers();
    }
  });

  it.each([{}, { permits: 3 }, { mode: 'read' as const }])(
    'serves a crowd with %j while time stands still',
    async (options) => {
      let [inside, most] = [0, 0];
      const work = async () => {
        most = Math.max(most, ++inside);
        for (let turn = 0; turn < 100; turn++) await Promise.resolve();
        inside--;
      };
      await crowd([a.locks, b.locks], 80, (locks) => locks.withLock('key', work, options));
      expect(most).toBe('mode' in options ? 80 : (options.permits ?? 1));
    },
  );

  it("does not let one application's callers keep the permits while time stands still", async () => {
    let served = 0;
    const flush = async () => {
      for (let turn = 0; turn < 20; turn++) await Promise.resolve();
    };
    const caller = async () => {
      while (served < 300) await a.locks.withLock('key', () => (served++, flush()), { permits: 2 });
    };
    const callers = Promise.all([caller(), caller(), caller(), caller(), caller(), caller()]);
    await flush();
    const outsider = await b.locks.withLock('key', () => served, { permits: 2 });
    await callers;
    expect(outsider).toBeLessThan(300);
  });

  it('serves applications in order of arrival while time stands still', async () => {
    const free = a.store.occupy('key');
    const served: string[] = [];
    const calls = Object.entries({ b, a }).map(([name, { locks }]) =>
      locks.withLock('key', () => served.push(name)),
    );
    await advance(0);
    free();
    await Promise.all(calls);
    expect(served).toEqual(['b', 'a']);
  });

  it('ends a wait as busy, or as unavailable', async () => {
    a.store.occupy('key');
    await failsAfter(10_000, a.locks.acquire('key'), busy);
    a.store.setAvailable(false);
    await failsAfter(10_000, a.locks.acquire('key'), { name: 'LockUnavailableError' });
  });

  it('keeps a renewed lock for a day, and warns once', async () => {
    const lock = await a.locks.acquire('key');
    await advance(24 * 3600_000);
    expect(await isFree(b.locks, 'key')).toBe(false);
    expect(await lock.release()).toBe(true);
    expect(b.logs.warn).toEqual([expect.stringContaining('warnAfter')]);
  });

  it('ends a fixed lease, for its holder first', async () => {
    const lock = await a.locks.acquire('key', { lease: '5s' });
    const work = jest.fn();
    const waiter = b.locks.withLock('key', work);
    await advance(4999);
    expect(lock.signal.reason).toMatchObject(lost('expired'));
    expect(work).not.toHaveBeenCalled();
    await advance(1);
    await waiter;
  });

  it('ends work that hangs at maxHold', async () => {
    const call = a.locks.withLock('key', () => gate().opened, { maxHold: '30s' });
    await failsAfter(30_000, call, lost('max-hold'));
    expect(await isFree(b.locks, 'key')).toBe(true);
  });

  it('keeps others out until minHold ends', async () => {
    await a.locks.withLock('key', () => {}, { minHold: '1m' });
    await advance(59_999);
    expect(await isFree(b.locks, 'key')).toBe(false);
    await advance(1);
    expect(await isFree(b.locks, 'key')).toBe(true);
  });

  it('elects a leader, and a successor when that one closes or loses the key', async () => {
    const terms: Lock[] = [];
    const [first, second] = [a, b].map(({ locks }) => locks.lead('key', (lock) => terms.push(lock)));
    await advance(0);
    expect([first.isLeader, second.isLeader]).toEqual([true, false]);
    await a.close();
    await advance(0);
    expect([first.isLeader, second.isLeader]).toEqual([false, true]);
    a.store.lose('key');
    await advance(0);
    expect(terms.map((lock) => lock.isHeld)).toEqual([false, false, true]);
  });

  it('lets the lease of a closed application run out', async () => {
    const lock = await a.locks.acquire('key');
    const closed = a.close();
    await advance(10_100);
    await closed;
    expect(lock.signal.reason).toMatchObject(lost('shutdown'));
    await advance(29_000);
    expect(await isFree(b.locks, 'key')).toBe(false);
    await advance(1000);
    expect(await isFree(b.locks, 'key')).toBe(true);
  });

  it('lets a lease run out whose release fell in a long outage', async () => {
    const lock = await a.locks.acquire('key');
    a.store.setAvailable(false);
    await lock.release();
    await advance(60_000);
    a.store.setAvailable(true);
    expect(await isFree(b.locks, 'key')).toBe(true);
  });
});
