import { LEASE, type Call, type DataLoss } from '../history';

export interface Violation {
  rule: string;
  message: string;
  calls: Call[];
  /** Redis had dropped one of these locks: the one exception, which is counted and does not fail the run. */
  excused?: boolean;
}

/** A call whose work began. */
export type Hold = Call & { start: number; token: number };

/** Redis counts `minHold` in whole milliseconds. */
const ROUNDING = 2;

/** The holds of each key, in the order in which their work began. */
export function holdsByKey(calls: Call[]) {
  const byKey = new Map<string, Hold[]>();
  const holds = calls.filter((call): call is Hold => call.start !== undefined);
  for (const hold of holds.sort((a, b) => a.start - b.start)) {
    for (const key of hold.keys) (byKey.get(key) ?? byKey.set(key, []).get(key)!).push(hold);
  }
  return byKey;
}

/** Until when the library vouched for it: by `isHeld`, or by reporting success. */
export function vouchedUntil({ outcome, end, heldUntil }: Call) {
  return (outcome === 'success' ? end : heldUntil) ?? -Infinity;
}

/** Until when others had to stay out. The grant came no earlier than the call. */
export function keptUntil(hold: Hold) {
  return Math.max(vouchedUntil(hold), hold.asked + (hold.options.minHold ?? -Infinity) - ROUNDING);
}

export function isShared({ options }: Call) {
  return options.mode === 'read' || (options.permits ?? 1) > 1;
}

/** It was granted before the loss, and the library vouched for it no longer than a lease past it. */
export function wasDropped(hold: Hold, loss: DataLoss) {
  return hold.token < loss.droppedBelow && keptUntil(hold) <= loss.at + LEASE;
}

/** Redis had dropped one of the two when it granted the other. */
export function areStrangers(a: Hold, b: Hold, losses: DataLoss[]) {
  const forgot = (old: Hold, fresh: Hold) =>
    losses.some((loss) => wasDropped(old, loss) && fresh.token > loss.droppedBelow);
  return forgot(a, b) || forgot(b, a);
}
