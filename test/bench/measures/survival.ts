import { sleep, startProxy } from '../../support';
import { median, sharedNow, sum, times } from '../statistics';
import { type Child, type Measure, startChild } from './run';

const LOCKS = 20;

/** Four holders meet one fault each, while a rival process waits for all their keys. */
export const survival: Measure = async (run) => {
  const { lease } = run.setup;
  const proxy = await startProxy(run.servers[0]);
  const [cutOff, rival, slow, blocked, doomed] = await Promise.all([
    startChild(run, { ports: [proxy.port] }),
    ...times(4, () => startChild(run)),
  ]);
  await rival.call.probe();

  /** A lock is lost when the rival has it before the holder's work has ended. */
  async function losses(name: string, holder: Child, fault?: () => Promise<unknown>) {
    await holder.call.hold(name, LOCKS);
    const taken = rival.call.take(name, LOCKS);
    await Promise.all([fault?.(), sleep(2 * lease)]);
    const { endedAt, rejected } = await holder.call.release();
    const lost = (await taken).filter((at) => at < endedAt).length;
    return { lost, silent: Math.max(0, lost - rejected) };
  }

  async function dropConnection() {
    // The gap covers the renewals that are due at one third and at two thirds of the lease.
    await sleep(lease / 4);
    proxy.refuse();
    await sleep(lease / 2);
    proxy.restore();
  }

  async function crash() {
    await doomed.call.hold('crash', LOCKS);
    const taken = rival.call.take('crash', LOCKS);
    await sleep(lease / 2);
    const killedAt = sharedNow();
    await doomed.kill();
    return median(await taken) - killedAt;
  }

  const [recovery, ...outcomes] = await Promise.all([
    crash(),
    losses('slow', slow),
    losses('blocked', blocked, () => blocked.call.block(2 * lease)),
    losses('dropped', cutOff, dropConnection),
  ]);
  const [lostSlow, lostBlocked, lostDropped] = outcomes.map(({ lost }) => lost);
  return { lostSlow, lostBlocked, lostDropped, silent: sum(outcomes.map(({ silent }) => silent)), recovery };
};
