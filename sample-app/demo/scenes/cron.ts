import type { Report } from '../../src/reports/reports.controller';
import { claim, type Stage } from '../stage';

const TICK_MS = 2000;
/** A timer can fire just before its tick. */
const EARLY_MS = 50;

export async function cron({ b, startedAt }: Stage): Promise<void> {
  const { body } = await b.request<Report[]>('GET', '/reports');
  const runs = body.filter(({ at }) => at >= startedAt);
  const ticks = new Set(runs.map(({ at }) => Math.floor((at + EARLY_MS) / TICK_MS)));
  const byB = runs.filter(({ pid }) => pid === b.pid).length;
  claim(
    runs.length > 1 && runs.length === ticks.size,
    `${runs.length} runs in ${ticks.size} ticks: ${runs.length - byB} on one instance, ${byB} on the other`,
  );
}
