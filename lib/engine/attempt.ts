import { now } from '../runtime/clock.js';
import { isPassable, StoreError, type Claim, type ClaimResult, type Terms } from '../store/lock-store.js';
import type { Context } from './context.js';
import type { Grant } from './grant.js';
import type { Waiter } from './waiter.js';

/** Readers or permit holders that one attempt may bring in. */
const MAX_RUN = 32;
const LEAVING: Terms = { mode: 'write', permits: 1, lease: 0, minHold: 0, fair: false };

class WaiterClaim implements Claim {
  readonly key: string;
  readonly terms: Terms;
  readonly contended: boolean;
  readonly passable: boolean;
  readonly inTurn: boolean;
  /** How many claims of its attempt go before it. */
  readonly place: number;
  sentAt: number | undefined = undefined;
  /** The holder was forced out before the grant's reply was read. */
  revoked = false;

  constructor(
    line: Claimant,
    readonly previous: WaiterClaim | undefined,
    readonly id: number,
    readonly waiter: Waiter<Grant> | undefined,
    readonly waiters: number,
    inTurn: boolean,
  ) {
    const terms = (this.terms = waiter?.plan ?? LEAVING);
    this.key = line.key;
    this.contended = line.contended;
    this.place = previous ? previous.place + 1 : 0;
    this.passable = line.grants.size + this.place + 1 === terms.permits && isPassable(terms);
    // Readers never go before a waiting writer.
    this.inTurn = inTurn && !terms.fair && terms.mode === 'write';
  }

  get arrivedAt(): number {
    return this.waiter?.arrivedAt ?? 0;
  }
}

/** The line, as an attempt sees it. */
export interface Claimant {
  readonly key: string;
  readonly grants: { readonly size: number };
  readonly contended: boolean;
  granted(waiter: Waiter<Grant>, grant: Grant, passes: number, inTurn: boolean, time: number): void;
  disagreed(waiter: Waiter<Grant>, permits: number): void;
  concluded(attempt: Attempt, time: number): void;
}

/** One round trip of a line: claims for the waiters that could hold the key together, and a place for the next. */
export class Attempt {
  failure: StoreError | undefined = undefined;
  /** A waiter's own claim was refused, so the key is busy for all behind it too. */
  busy = false;
  /** Neither yes nor no: a quorum's votes were split, or a grant took most of its lease to arrive. */
  setback: 'split' | 'late' | undefined = undefined;
  retryIn = 0;
  /** The count of waiters that the store may have now; 0 when we have no place there. */
  reported = 0;
  private last: WaiterClaim | undefined = undefined;
  private pending = 0;
  /** The place of the first claim that was refused. It decides, and a quorum may answer later ones sooner. */
  private stoppedAt = MAX_RUN + 1;

  constructor(
    private readonly context: Context,
    private readonly line: Claimant,
    /** How many waiters' `wait` was over when it began: for them it is the last. */
    readonly overdue: number,
  ) {}

  /** With no `first`, it leaves the queue. `waiting` leaves out the overdue. */
  send(first: Waiter<Grant> | undefined, waiting: number, inTurn: boolean): void {
    let waiter = first;
    for (let left = first ? runLength(first, this.line.grants.size) : 0; left > 0; left--) {
      const { grants } = this.context;
      this.claim(
        this.line.contended ? grants.nextId() : grants.commonId(),
        waiter,
        waiting,
        inTurn || waiter !== first,
      );
      if (waiter!.state === 'waiting') waiting--;
      waiter = waiter!.next;
    }
    if (waiting > 0 || !first) this.claim(0, waiter, waiting, false);
  }

  revoke(id: number): void {
    for (let claim = this.last; claim; claim = claim.previous) claim.revoked ||= claim.id === id;
  }

  private claim(id: number, waiter: Waiter<Grant> | undefined, waiters: number, inTurn: boolean): void {
    const claim = (this.last = new WaiterClaim(this.line, this.last, id, waiter, waiters, inTurn));
    this.pending++;
    this.context.session.claim(claim, (result) => this.answered(claim, result));
  }

  private answered(claim: WaiterClaim, result: ClaimResult | StoreError): void {
    const { id, waiter, waiters } = claim;
    const time = now();
    this.context.grants.retireCommonId();
    if (result instanceof StoreError) {
      this.failure ??= result;
      this.reported = Math.max(this.reported, waiters);
      if (id !== 0 && claim.sentAt !== undefined) this.context.grants.undo(claim);
    } else if (result.type === 'granted') {
      this.accept(claim, result.token, result.passes, time);
    } else if (result.type === 'conflict') {
      this.stoppedAt = Math.min(this.stoppedAt, claim.place);
      if (waiter && waiter.state !== 'done') this.line.disagreed(waiter, result.permits);
    } else if (claim.place < this.stoppedAt) {
      this.stoppedAt = claim.place;
      this.busy = id !== 0;
      this.retryIn = result.retryIn;
      this.reported = waiters;
      if (result.split) this.setback = 'split';
    }
    if (--this.pending === 0) this.line.concluded(this, time);
  }

  private accept(claim: WaiterClaim, token: number, passes: number, time: number): void {
    const { grants } = this.context;
    const waiter = claim.waiter!;
    const sentAt = claim.sentAt!;
    const late = time - sentAt > (grants.leaseOf(claim.terms) * 2) / 3;
    if (late) this.setback = 'late';
    if (late || claim.revoked || waiter.state === 'done') grants.undo(claim);
    else this.line.granted(waiter, grants.keep(claim, token, sentAt), passes, claim.inTurn, time);
  }
}

/** How many waiters from `first` on could hold the key together, beside `holders` of this process. */
function runLength(first: Waiter<Grant>, holders: number): number {
  const { mode, permits } = first.plan;
  const room = mode === 'read' ? MAX_RUN : Math.min(permits - holders, MAX_RUN);
  let length = 1;
  for (
    let next = first.next;
    length < room && next?.plan.mode === mode && next.plan.permits === permits;
    next = next.next
  ) {
    length++;
  }
  return length;
}
