import { setImmediate } from 'node:timers/promises';
import { blockEventLoop, gate } from '../../support/waiting';
import type { Locker } from '../contenders/contender';
import { sharedNow, times } from '../statistics';

/** How many acquires or releases are under way at once. */
const WAVE = 1000;

/** Locks that are held, or waited for, until the measurement says otherwise. */
export function holding(locker: Locker) {
  let waves: { release(): void; calls: Promise<unknown>[] }[] = [];
  let queue: Promise<unknown>[] = [];
  let served = 0;

  return {
    /** Resolves, once all are held, to the time when the last work started. */
    async hold(name: string, count = 1) {
      let startedAt = 0;
      for (let first = 0; first < count; first += WAVE) {
        const [held, door] = [gate(), gate()];
        const size = Math.min(WAVE, count - first);
        let missing = size;
        const work = () => {
          if (--missing === 0) {
            startedAt = sharedNow();
            held.open();
          }
          return door.opened;
        };
        const calls = times(size, (index) => locker.run(`${name}:${first + index}`, work));
        for (const call of calls) call.catch(held.fail);
        waves.push({ release: door.open, calls });
        await held.opened;
      }
      return startedAt;
    },
    /** Ends all work. Gives the time of that, and how many calls rejected. */
    async release() {
      const endedAt = sharedNow();
      let rejected = 0;
      for (const { release, calls } of waves) {
        release();
        rejected += (await Promise.allSettled(calls)).filter(({ status }) => status === 'rejected').length;
      }
      waves = [];
      return { endedAt, rejected };
    },
    /** Waits for the keys that `hold` took in another process, and gives the time when it got each. */
    take: (name: string, count: number) =>
      Promise.all(
        times(count, async (index) => {
          let startedAt = 0;
          await locker.run(`${name}:${index}`, async () => (startedAt = sharedNow()));
          return startedAt;
        }),
      ),
    /** Adds waiters for the first key of `hold`. */
    enqueue(name: string, count: number) {
      let holders = 0;
      async function work() {
        if (++holders > 1) throw new Error('Exclusion failed: two waiters went in together');
        served++;
        await setImmediate();
        holders--;
      }
      queue = times(count, () => locker.run(`${name}:0`, work));
      for (const call of queue) call.catch(() => {});
    },
    served: () => served,
    drain: async () => void (await Promise.all(queue)),
    block: blockEventLoop,
  };
}
