import { sleep, waitFor } from '../../../test/support';
import type { Export } from '../../src/exports/exports.service';
import { plotTtl, sampleTtl } from '../plot';
import { claim, LEASE, seconds, type Stage } from '../stage';

/** For the waiter's timer and its round trip to Redis, on a busy machine. */
const WAKE_UP_MS = 300;

export async function fixedLease(stage: Stage): Promise<void> {
  const { holder, rival } = await contest(stage, 3 * LEASE, `lease=${LEASE}`);
  const latest = await stage.b.request<Export>('GET', '/exports/latest');
  claim(rival.got > 0, `the other instance got in ${rival.got} times of ${rival.tries} while the work ran`);
  claim(holder.status === 500, `the call reported the loss: ${holder.status} "${holder.body.message}"`);
  claim(latest.body.pid === stage.b.pid, 'its late write was refused, by the fencing token');
}

export function watchdog(stage: Stage): Promise<void> {
  return staysHeld(stage, 3 * LEASE, '');
}

export function blockedEventLoop(stage: Stage): Promise<void> {
  return staysHeld(stage, 5 * LEASE, 'blocking=true');
}

export async function killedHolder({ a, b, exportTtl }: Stage): Promise<void> {
  a.request('POST', '/exports?ms=60000').catch(() => {}); // Its answer never comes.
  await waitFor(exportTtl);
  const waiter = b.request<Export>('POST', '/exports?ms=0&wait=10000');
  await sleep(1.5 * LEASE);
  const killedAt = Date.now();
  await a.kill();
  const { ok, body } = await waiter;
  const after = body.startedAt - killedAt;
  claim(ok && after > 0 && after <= LEASE + WAKE_UP_MS, `the waiter had the lock ${after} ms after SIGKILL`);
}

async function staysHeld(stage: Stage, ms: number, query: string): Promise<void> {
  const { holder, rival } = await contest(stage, ms, query);
  const keptOut = rival.tries > 0 && rival.busy === rival.tries;
  claim(keptOut, `the other instance was told "busy" ${rival.busy} times of ${rival.tries}`);
  claim(holder.ok, `the call answered ${holder.status} after ${seconds(ms)} of work`);
}

/** One instance exports for `ms` while the other keeps trying to. Plots the lock's TTL meanwhile. */
async function contest(stage: Stage, ms: number, query: string) {
  const holder = stage.a.request<{ message?: string }>('POST', `/exports?ms=${ms}&${query}`);
  await waitFor(stage.exportTtl);
  // The rival stops short of the end, after which it would get the lock by right.
  const until = performance.now() + ms - LEASE / 2;
  const samples = sampleTtl(stage, ms);
  const rival = { tries: 0, got: 0, busy: 0 };
  while (performance.now() < until) {
    const { ok, status } = await stage.b.request('POST', '/exports?ms=0');
    rival.tries++;
    if (ok) rival.got++;
    if (status === 409) rival.busy++;
    await sleep(100);
  }
  plotTtl(await samples, ms);
  return { holder: await holder, rival };
}
