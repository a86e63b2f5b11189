import { resolve } from 'node:path';
import { cleanupScope, sleep } from '../support';
import { single } from './deployments';
import type { Run } from './measures/run';
import { type Options, withoutSize } from './options';
import type { Outcome, RowResult } from './report/results';
import { isOurs, type Row } from './rows/row';

const DEFAULT_LEASE = 30_000;
const GIVE_UP_MS = 90_000;

async function runOnce(row: Row, run: Run) {
  const endRun = cleanupScope();
  const limit = GIVE_UP_MS + 8 * run.warmUp + run.duration;
  const overdue = sleep(limit, undefined, { ref: false }).then(() => Promise.reject(new Error('Timed out')));
  try {
    return await Promise.race([row.measure(run), overdue]);
  } finally {
    await endRun();
    run.proxy?.cut();
    run.proxy?.restore();
    for (const { admin } of run.servers) {
      if ((await admin.role())[0] === 'master') await admin.flushall();
      await admin.config('SET', 'notify-keyspace-events', '');
    }
  }
}

/** Contenders take turns, in an order that reverses with each round, and in new processes every time. */
export async function runRow(row: Row, options: Options): Promise<RowResult> {
  const endRow = cleanupScope();
  const { ports, topology, ...deployment } = await (row.deploy ?? single)();
  const version = /redis_version:(\S+)/.exec(await deployment.servers[0].admin.info('server'))![1];
  const outcomes: Outcome[] = row.contenders.map((contender) => ({ contender, rounds: [] }));

  for (let round = 0; round < (options.rounds ?? row.rounds ?? 3); round++) {
    for (const outcome of round % 2 ? outcomes.toReversed() : outcomes) {
      const { contender, failure } = outcome;
      if (failure) continue;
      const run: Run = {
        ...deployment,
        contender: withoutSize(contender),
        size: Number(contender.split('@')[1] ?? row.size),
        setup: { ports, topology, lease: DEFAULT_LEASE, ...row.setup },
        warmUp: options.warmUp * 1000,
        duration: options.seconds * 1000,
        profile: options.profile && isOurs(contender) ? resolve(`${row.id}.${contender}`) : undefined,
      };
      try {
        outcome.rounds.push(await runOnce(row, run));
        if (run.profile) console.log(`Wrote ${run.profile}.cpuprofile and .thread.cpuprofile`);
      } catch (error) {
        console.error(`${row.id}, ${contender}:`, error);
        outcome.failure = (error as Error).message.split('\n')[0];
      }
    }
  }
  await endRow();
  return { redis: version, outcomes };
}
