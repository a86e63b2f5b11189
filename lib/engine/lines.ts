import { LockUnavailableError } from '../errors.js';
import type { LockPlan } from '../options/lock-options.interface.js';
import { later } from '../runtime/detach.js';
import type { Inbox } from '../store/lock-store.js';
import type { Context } from './context.js';
import type { Grant } from './grant.js';
import type { Hold } from './hold.js';
import { Line, REPORT_DELAY } from './line.js';
import { Waiter, type Request } from './waiter.js';

const RENEW_MAP_AFTER = 10_000;

/** A line for each key that this process holds or waits for. */
export class Lines implements Inbox {
  private byKey = new Map<string, Line>();
  private removals = 0;
  /** Passed on since the store last heard their token. */
  private readonly passed = new Set<Grant>();
  /** Set once no new lock is given. */
  closed: Error | undefined;

  constructor(private readonly context: Context) {}

  /** Gives the grant, or `undefined` if the key is busy. */
  wait(
    key: string,
    request: Request,
    plan: LockPlan,
    arrivedAt: number,
    resolve: (grant: Grant | undefined) => void,
    reject: (reason: unknown) => void,
  ): void {
    if (this.closed) return reject(new LockUnavailableError(key, this.closed));
    if (plan.signal?.aborted) return reject(plan.signal.reason);
    let line = this.byKey.get(key);
    if (!line) this.byKey.set(key, (line = new Line(key, this.context)));
    line.add(new Waiter(line, request, plan, arrivedAt, resolve, reject));
  }

  /** Counts a grant that came by adoption. */
  add(grant: Grant): void {
    const line = this.byKey.get(grant.key) ?? new Line(grant.key, this.context);
    this.byKey.set(grant.key, line);
    line.grants.add(grant);
  }

  pass(grant: Grant, time: number): boolean {
    if (!this.byKey.get(grant.key)?.pass(grant, time)) return false;
    if (this.passed.size === 0) later(REPORT_DELAY, () => this.reportTokens());
    this.passed.add(grant);
    return true;
  }

  vacated(grant: Grant, wasKept: boolean): void {
    this.byKey.get(grant.key)?.vacated(grant, wasKept);
  }

  stopPassing(key: string): void {
    this.byKey.get(key)?.stopPassing();
  }

  remove(key: string): void {
    this.byKey.delete(key);
    // V8 links a Map's outgrown tables, so that dead lines stay until a full collection. A copy cuts the chain.
    if (++this.removals < RENEW_MAP_AFTER + 32 * this.byKey.size) return;
    this.byKey = new Map(this.byKey);
    this.removals = 0;
  }

  wake(key: string, delay: number): void {
    this.byKey.get(key)?.wake(delay);
  }

  wakeAll(): void {
    for (const line of this.byKey.values()) line.wake(0);
  }

  revoke(key: string, id: number): void {
    this.byKey.get(key)?.revoke(id);
  }

  /** The holds that have a grant of their own, on `keys` or on any key. */
  holds(keys: Iterable<string> = this.byKey.keys()): Hold[] {
    const grants = [...keys].flatMap((key) => this.byKey.get(key)?.grants.toArray() ?? []);
    return [...new Set(grants.flatMap((grant) => grant.hold ?? []))];
  }

  expectsMessages(): boolean {
    return this.byKey.size > 0;
  }

  /** Refuses the waiters, and all who come later. */
  close(cause: Error): void {
    this.closed = cause;
    for (const line of this.byKey.values()) line.refuseAll(cause);
  }

  /** Only for `inspect`: the tokens themselves were reserved with the grant. */
  private reportTokens(): void {
    for (const grant of this.passed) {
      // One with no hold yet may be getting its call's own terms, which this must not overwrite.
      if (grant.state === 'kept' && grant.hold)
        this.context.session.rewrite(grant, { token: grant.token }, () => undefined);
    }
    this.passed.clear();
  }
}
