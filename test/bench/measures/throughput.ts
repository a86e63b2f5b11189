import { sleep } from '../../support';
import type { Load } from '../jobs/load';
import { percentile, sum, times } from '../statistics';
import { each, type Measure, metered, startChild, warmUpOf } from './run';

export function throughput(load: Load, { processes = 1, delay = 0, hungServer = false } = {}): Measure {
  return async (run) => {
    const children = await Promise.all(times(processes, () => startChild(run)));
    // Before the faults, which would hold up the second instance's start.
    if (run.proxy && !load.hot) await children[0].call.probe();
    if (delay) run.proxy!.delay(delay);
    if (hungServer) run.proxy!.silence();

    await each(children, (call) => call.startLoad(load));
    await sleep(warmUpOf(run, load));
    await each(children, (call) => call.forgetWaits());
    const { node, redis, result } = await metered(run, children, async () => {
      const before = await each(children, (call) => call.progress());
      await sleep(run.duration);
      const after = await each(children, (call) => call.progress());
      return after.map(({ locks, at }, i) => ({ locks: locks - before[i].locks, ms: at - before[i].at }));
    });
    const waits = (await each(children, (call) => call.stopLoad())).flat();
    // Afterwards, so that the measured process has only one instance.
    if (!run.proxy && !load.hot) await children[0].call.probe();

    const locks = sum(result.map((child) => child.locks));
    return {
      rate: sum(result.map((child) => (child.locks * 1000) / child.ms)),
      nodeCpu: node / locks,
      redisCpu: redis / locks,
      ...(load.hot && { p99Wait: percentile(waits, 0.99), maxWait: percentile(waits, 1) }),
    };
  };
}
