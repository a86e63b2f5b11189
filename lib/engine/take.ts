import { LockError, LockUnavailableError } from '../errors.js';
import type { LockPlan } from '../options/lock-options.interface.js';
import { now } from '../runtime/clock.js';
import { briefly } from '../runtime/detach.js';
import { isShared, StoreError, type Terms } from '../store/lock-store.js';
import type { Context } from './context.js';
import type { Grant } from './grant.js';
import { Hold } from './hold.js';
import type { Loan } from './nesting.js';
import type { Request } from './waiter.js';

/** The hold, or the key that was busy. */
export type Taken = Hold | string;

/** The one way in, for every kind of lock. */
export function take(context: Context, request: Request): Promise<Taken> {
  const taken = start(context, request);
  context.hooks.waiting?.(request, taken);
  return taken;
}

function start(context: Context, request: Request): Promise<Taken> {
  const { keys, plan, startedAt } = request;
  if (keys.length > 1 || (plan.reentrant && context.chain.find(keys[0])))
    return new Collector(context, request).collect();
  return new Promise((resolve, reject) => {
    const granted = (grant: Grant | undefined) =>
      resolve(grant ? new Hold(context, request, [grant], undefined, grant.token, now()) : keys[0]);
    context.lines.wait(keys[0], request, plan, startedAt, granted, reject);
  });
}

/** Gathers several keys, or keys that the call chain holds: all or none, and waiting only in sorted order. */
class Collector {
  private readonly loans: Loan[] = [];
  private readonly fresh: string[] = [];
  private grants: Grant[] = [];

  constructor(
    private readonly context: Context,
    private readonly request: Request,
  ) {}

  async collect(): Promise<Taken> {
    let taken: Taken | undefined;
    try {
      this.borrow();
      for (const loan of this.loans) {
        loan.hasTurn = loan.turnstile.tryEnter() || ((await loan.turnstile.wait(this.request)) ?? false);
        if (!loan.hasTurn) return loan.grant.key;
      }
      taken = this.fresh.length === 0 ? this.holdWith(this.outerToken()) : await this.takeFresh();
      return taken;
    } finally {
      if (!(taken instanceof Hold)) {
        for (const loan of this.loans) loan.parent.takeBack(loan, () => undefined);
        if (this.grants.length > 0) await this.giveBack(this.grants);
      }
    }
  }

  /** Synchronous, so that no parent ends before its child is counted. */
  private borrow(): void {
    const { keys, plan } = this.request;
    plan.signal?.throwIfAborted();
    for (const key of keys) {
      const parent = plan.reentrant ? this.context.chain.find(key) : undefined;
      if (!parent) {
        this.fresh.push(key);
        continue;
      }
      parent.lock.assertHeld();
      const grant = parent.grantOf(key)!;
      checkReentry(grant.terms, plan, key);
      this.loans.push(parent.lend(grant));
    }
  }

  private async takeFresh(): Promise<Taken> {
    const { plan, keys, startedAt } = this.request;
    // The keys that are taken first are renewed while the rest are waited for; the call's own terms start last.
    const terms = plan.lease > 0 || plan.minHold > 0 ? plan : undefined;
    const renewed = terms ? { ...plan, lease: 0, minHold: 0 } : plan;
    const until = startedAt + plan.wait + this.context.settings.redisTimeout;
    for (;;) {
      // With no time to wait, two callers that each got a part would both give up.
      if (plan.wait > 0 && this.fresh.length > 1) await this.tryAll(tryOnce(renewed));
      for (const key of this.fresh.slice(this.grants.length)) {
        const grant = await this.wait(key, renewed);
        if (!grant) return key;
        this.grants.push(grant);
      }
      const borrowed = this.loans.map(({ grant }) => grant);
      const [{ token: first }] = this.grants;
      const agreed = !terms && borrowed.length === 0 && this.grants.every(({ token }) => token === first);
      const token = agreed ? first : await this.context.grants.agree(this.grants, borrowed, terms, until);
      for (const { parent } of this.loans) parent.lock.assertHeld();
      const time = now();
      if (token && this.grants.every((grant) => !grant.loss(time))) return this.holdWith(token);
      await this.giveBack(this.grants.splice(0));
      if (now() >= startedAt + plan.wait) {
        throw new LockUnavailableError(
          keys[0],
          new StoreError('One key was lost while the others were being taken'),
        );
      }
    }
  }

  /** Free keys take one round trip in all. Only those before the first busy one may be kept while waiting. */
  private tryAll(plan: LockPlan): Promise<void> {
    const { context, request, fresh } = this;
    const tries = new Array<Grant | undefined>(fresh.length);
    const time = now();
    let pending = fresh.length;
    return new Promise((resolve) =>
      fresh.forEach((key, index) => {
        const answered = (grant?: Grant) => {
          tries[index] = grant;
          if (--pending > 0) return;
          const busy = tries.indexOf(undefined);
          for (const later of busy < 0 ? [] : tries.splice(busy))
            if (later) context.grants.release(later, true);
          this.grants = tries as Grant[];
          resolve();
        };
        context.lines.wait(key, request, plan, time, answered, () => answered());
      }),
    );
  }

  private wait(key: string, plan: LockPlan): Promise<Grant | undefined> {
    return new Promise((resolve, reject) =>
      this.context.lines.wait(key, this.request, plan, now(), resolve, reject),
    );
  }

  private giveBack(grants: Grant[]): Promise<unknown> {
    const released = grants.map(
      (grant) => new Promise((done) => this.context.grants.release(grant, true, done)),
    );
    return briefly(Promise.all(released));
  }

  private outerToken(): number {
    return Math.max(...this.loans.map(({ parent }) => parent.token));
  }

  private holdWith(token: number): Hold {
    const { context, request, loans } = this;
    if (loans.length === 0) return new Hold(context, request, this.grants, undefined, token, now());
    const grants = [...this.grants, ...loans.map(({ grant }) => grant)].sort((a, b) =>
      a.key < b.key ? -1 : 1,
    );
    return new Hold(context, request, grants, loans, token, now());
  }
}

const triesOnce = new WeakMap<LockPlan, LockPlan>();

function tryOnce(plan: LockPlan): LockPlan {
  if (!triesOnce.has(plan)) triesOnce.set(plan, { ...plan, wait: 0 });
  return triesOnce.get(plan)!;
}

/** A shared hold keeps out fewer callers than a call on other terms counts on. */
function checkReentry(outer: Terms, inner: Terms, key: string): void {
  if (!isShared(outer) || (outer.mode === inner.mode && outer.permits === inner.permits)) return;
  const message =
    outer.mode === 'read'
      ? "A write lock cannot be taken inside a read lock on the same key: take the outer lock with mode: 'write'"
      : `A nested call must use the permits (${outer.permits}) and the mode of the outer lock on the same key`;
  throw new LockError(message, key);
}
