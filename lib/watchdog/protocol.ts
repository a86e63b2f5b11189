import type { StoreBlueprint } from '../store/store-blueprint.js';

/** Cells of a `BigInt64Array` that both threads share. */
export enum Gauge {
  /** When the main thread's event loop last turned. */
  Heartbeat,
  /** When the renewer last looked at the table. */
  LastRound,
  /** 1 while somebody wants a report of each renewal. */
  Listening,
  Renewals,
  Failures,
  /** Rounds that the renewer skipped because it was not running. */
  MissedRounds,
  Count,
}

export interface RenewerSettings {
  readonly owner: string;
  readonly lease: number;
  readonly maxStall: number;
  readonly gauges: BigInt64Array;
}

export interface ThreadData extends RenewerSettings {
  readonly blueprint: StoreBlueprint;
  readonly clientFile: string | undefined;
}

export type Command =
  | { type: 'add'; id: number; keyUnits: number; buffer: SharedArrayBuffer }
  | { type: 'remove'; id: number }
  | { type: 'recheck' };

export interface Renewal {
  readonly key: string;
  /** How long Redis took. */
  readonly duration: number;
  /** How long after it was due it was sent. */
  readonly lateness: number;
  /** Why it failed, if it did. */
  readonly error: string | undefined;
}

export type Report =
  | { type: 'ready' }
  /** A slot with each of these keys is no longer `Live`. */
  | { type: 'ended'; keys: string[] }
  | { type: 'renewals'; renewals: Renewal[] };

/** How often the renewer looks at the table. */
export function roundOf(lease: number): number {
  return Math.min(lease / 20, 250);
}

export function heartbeatOf(maxStall: number): number {
  return Math.max(Math.min(maxStall / 4, 1000), 1);
}
