import { sleep } from '../../support';
import { sharedNow, sum } from '../statistics';
import { type Child, type Measure, metered, type Run, startChild, warmUp } from './run';

const COUNT_OUTLASTING = `
  local count = 0
  for _, key in ipairs(redis.call('keys', '*held:*')) do
    if redis.call('pttl', key) > ARGV[1] + 10 then count = count + 1 end
  end
  return count`;

/** Starts watching memory and Redis's slow log. */
async function watch({ servers: [{ admin }], size }: Run, child: Child) {
  await admin.config('SET', 'slowlog-log-slower-than', 250, 'slowlog-max-len', 100_000);
  await admin.slowlog('RESET');
  const before = await child.call.memory();
  return {
    async memory() {
      const { heap, rss } = await child.call.memory();
      return { heap: (heap - before.heap) / size, rss: (rss - before.rss) / size };
    },
    async scripts() {
      const log = (await admin.slowlog('GET', -1)) as [number, number, number, string[]][];
      const ms = log
        .filter(([, , , [name]]) => /^eval(sha)?$/i.test(name))
        .map(([, , micros]) => micros / 1000);
      return {
        slowestScript: ms.reduce((a, b) => Math.max(a, b), 0),
        slowScripts: sum(ms.map((t) => +(t > 5))),
      };
    },
  };
}

/** Holds `size` locks, and measures `periods` whole renewal periods once the first `skip` have passed. */
export function held({ skip, periods }: { skip: number; periods: number }): Measure {
  return async (run) => {
    const child = await startChild(run);
    const watching = await watch(run, child);
    const period = await child.call.renewEvery();
    const heldAt = await child.call.hold('held', run.size);
    const [memory] = await Promise.all([watching.memory(), sleep(skip * period)]);
    const { node, redis } = await metered(run, [child], () => sleep(periods * period));

    // The run may be shorter than a lease, so a key counts only if it outlasts its first one.
    const firstLeaseLeft = run.setup.lease - (sharedNow() - heldAt);
    // EVAL_RO sets this script apart in the slow log.
    const kept = Number(
      await run.servers[0].admin.call('EVAL_RO', COUNT_OUTLASTING, 0, Math.max(0, firstLeaseLeft)),
    );
    const { rejected } = await child.call.release();
    if (kept < run.size || rejected)
      throw new Error(`${Math.max(run.size - kept, rejected)} locks were lost or not renewed`);
    await child.call.probe();
    return {
      nodeLoad: node / (periods * period * 10),
      redisLoad: redis / (periods * period * 10),
      renewalCpu: node / (periods * run.size),
      ...memory,
      ...(await watching.scripts()),
    };
  };
}

/** `size` callers queue behind another process's hold, and then go in one by one. */
export const waiters: Measure = async (run) => {
  const [child, holder] = await Promise.all([startChild(run), startChild(run)]);
  await warmUp(run, [child, holder], true);
  await holder.call.hold('queue');
  const watching = await watch(run, child);
  const joining = await metered({ ...run, profile: undefined }, [child], async () => {
    await child.call.enqueue('queue', run.size);
    await sleep(300);
  });
  const { heap } = await watching.memory();
  if (await child.call.served()) throw new Error('Exclusion failed: a waiter started before the release');
  const leaving = await metered(run, [child], () => Promise.all([holder.call.release(), child.call.drain()]));
  return {
    nodeCpu: (joining.node + leaving.node) / run.size,
    redisCpu: (joining.redis + leaving.redis) / run.size,
    heap,
    ...(await watching.scripts()),
  };
};
