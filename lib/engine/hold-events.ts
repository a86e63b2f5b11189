import { now } from '../runtime/clock.js';
import type { Context } from './context.js';
import type { Hold } from './hold.js';
import type { Request } from './waiter.js';

function about({ keys, plan }: Request) {
  return { key: keys[0], keys, template: plan.template };
}

export function quote(keys: readonly string[]): string {
  const shown = keys.slice(0, 10).map((key) => JSON.stringify(key));
  return shown.join(', ') + (keys.length > shown.length ? ` and ${keys.length - shown.length} more` : '');
}

export function reportBusy({ events }: Context, request: Request): void {
  if (events.isHeard) events.emit({ type: 'busy', ...about(request), waitMs: now() - request.startedAt });
}

export function reportHold(
  hold: Hold,
  type: 'acquired' | 'released' | 'long-hold' | 'lost',
  time: number,
): void {
  const { events, logger, hooks } = hold.context;
  const { request } = hold;
  if (hooks.holding && type === 'acquired' && !hold.isReentry) hold.around = hooks.holding(hold);
  if (type === 'long-hold') {
    logger.warn(
      `The lock on ${quote(request.keys)} has been held for over ${request.plan.warnAfter} ms (warnAfter)`,
    );
  }
  if (!events.isHeard || hold.isReentry) return;
  const base = { ...about(request), fencingToken: hold.token };
  const holdMs = time - hold.since;
  if (type === 'acquired') events.emit({ type, ...base, waitMs: time - request.startedAt });
  else if (type === 'released') events.emit({ type, ...base, holdMs, releaseMs: now() - time });
  else if (type === 'lost') events.emit({ type, ...base, holdMs, reason: hold.error!.reason });
  else events.emit({ type, ...base, holdMs });
}
