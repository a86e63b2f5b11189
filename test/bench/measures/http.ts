import autocannon from 'autocannon';
import { sleep } from '../../support';
import { type Measure, metered, startChild } from './run';

export const http: Measure = async (run) => {
  const child = await startChild(run);
  const url = await child.call.serve();
  let [connections, served, failed] = [0, 0, 0];
  // Each connection has a key of its own.
  const setupClient = (client: autocannon.Client) =>
    client.setRequests([{ path: `/orders/${connections++}` }]);
  const cannon = autocannon({ url, connections: 64, duration: 600, sampleInt: 50, setupClient }, () => {});
  cannon.on('response', (_client, status) => (status === 200 ? served++ : failed++));
  cannon.on('reqError', () => failed++);

  // Express has far more code to optimise than a lock has.
  await sleep(2 * run.warmUp);
  const { node, redis, result } = await metered(run, [child], async () => {
    const [before, since] = [served, performance.now()];
    await sleep(run.duration);
    return { count: served - before, ms: performance.now() - since };
  }).finally(() => cannon.stop());
  if (failed) throw new Error(`${failed} requests failed`);
  if (run.contender !== 'no-lock') await child.call.probe();
  return {
    requests: (result.count * 1000) / result.ms,
    nodeCpu: node / result.count,
    redisCpu: redis / result.count,
  };
};
