import type { Lock } from 'nestjs-redis-lock';
import { aborted, gate, waitFor } from '../support';
import { isFree, isGrowing, lost, neverDuring, newKey, queued, startFleet } from './fleet';

let { locks, other, logs } = {} as Awaited<ReturnType<typeof startFleet>>;
let key: string;
beforeAll(async () => ({ locks, other, logs } = await startFleet({ wait: 0, maxHold: 200, warnAfter: 100 })));
beforeEach(() => (key = newKey()));

describe('a leader', () => {
  it("stays after its work returns, whatever the module's wait, maxHold and warnAfter", async () => {
    const work = jest.fn();
    const first = locks.lead(key, work);
    await waitFor(() => first.isLeader);
    const second = other.lead(key, work);
    await neverDuring(400, () => second.isLeader || !first.isLeader);
    expect([work.mock.calls.length, logs.warn]).toEqual([1, []]);
    await first.resign();
    await waitFor(() => second.isLeader);
  });

  it('steps down when its work throws, and another leads', async () => {
    const [door, work] = [gate(), jest.fn((_: Lock) => door.opened)];
    const first = locks.lead(key, work);
    await waitFor(() => first.isLeader);
    const second = other.lead(key, () => {});
    await queued(locks, key);
    door.fail(new Error('the feed broke'));
    await waitFor(() => second.isLeader);
    expect([first.isLeader, work.mock.calls[0][0].signal.aborted]).toEqual([false, true]);
    expect(logs.error).toEqual([expect.stringContaining('the feed broke')]);
    await queued(locks, key);
    await first.resign();
  });

  it('stands again after a loss', async () => {
    const tokens: number[] = [];
    locks.lead(key, (lock) => tokens.push(lock.fencingToken));
    await waitFor(() => tokens.length === 1);
    await other.forceRelease(key);
    await waitFor(() => tokens.length === 2);
    expect(isGrowing(tokens)).toBe(true);
  });

  it('resigns by aborting, awaiting its work, releasing and standing no more', async () => {
    const [told, door] = [gate<unknown>(), gate()];
    const leader = locks.lead(key, ({ signal }) =>
      aborted(signal)
        .then(told.open)
        .then(() => door.opened),
    );
    await waitFor(() => leader.isLeader);
    const resigned = leader.resign();
    expect(await told.opened).toMatchObject(lost('resigned'));
    expect(await isFree(other, key)).toBe(false);
    door.open();
    await resigned;
    await neverDuring(100, () => other.inspect(key));
  });

  it('can resign from inside its work', async () => {
    const done = gate();
    const leader = locks.lead(key, () => leader.resign().then(done.open));
    await done.opened;
    await waitFor(() => isFree(other, key));
  });
});
