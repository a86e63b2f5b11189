import { sleep } from '../../support';
import { median, percentile } from '../statistics';
import { type Measure, metered, startChild, warmUp } from './run';

/** Two processes pass one lock to and fro; each waits before the other's work ends. */
export const handOff: Measure = async (run) => {
  const children = await Promise.all([startChild(run), startChild(run)]);
  await warmUp(run, children, true);
  let [holder, waiter] = children;
  const gaps: number[] = [];
  await holder.call.hold('baton');
  await metered(run, children, async () => {
    for (const until = performance.now() + run.duration; performance.now() < until;) {
      const started = waiter.call.hold('baton');
      // Releases fall evenly over a poller's 10 ms.
      await sleep(3 + ((gaps.length * 7) % 10));
      const { endedAt } = await holder.call.release();
      gaps.push((await started) - endedAt);
      [holder, waiter] = [waiter, holder];
    }
  });
  if (gaps.some((gap) => gap < 0)) throw new Error('Exclusion failed: a waiter started before the release');
  return { handOff: median(gaps), p90HandOff: percentile(gaps, 0.9) };
};
