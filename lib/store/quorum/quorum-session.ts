import {
  StoreError,
  type Claim,
  type ClaimResult,
  type Done,
  type LockInfo,
  type LockSession,
  type Rewrite,
  type Share,
} from '../lock-store.js';
import { now } from '../../runtime/clock.js';
import { ballot, majorityOf, type Tally } from './ballot.js';

const ignore = () => undefined;

/** Redlock: a lock is held while a majority of independent servers hold it. */
export class QuorumSession implements LockSession {
  private readonly majority: number;

  constructor(private readonly members: readonly LockSession[]) {
    this.majority = majorityOf(members);
  }

  claim(claim: Claim, done: Done<ClaimResult>): void {
    // Each member stamps a copy, since the lease counts from the earliest send.
    claim.sentAt = now();
    ballot<LockSession, ClaimResult>(
      this.members,
      {
        ask: (member, answer) => member.claim({ ...claim }, answer),
        vote: (result) => claim.id === 0 || result.type === 'granted',
      },
      (tally) => {
        if (tally.error) return done(tally.error);
        if (claim.id === 0 || tally.yes < this.majority) return done(this.refusal(claim, tally));
        const tokens = answers(tally).flatMap((result) => (result.type === 'granted' ? [result.token] : []));
        this.agree(claim, tokens, (token) => {
          if (token instanceof StoreError) done(token);
          else done(token ? { type: 'granted', token, passes: 0 } : undecided());
        });
      },
    );
  }

  release(share: Share, undo: boolean, done: Done<boolean | undefined>): void {
    ballot<LockSession, boolean | undefined>(
      this.members,
      { ask: (member, answer) => member.release(share, undo, answer), vote: (result) => result },
      (tally) => done(tally.error ?? this.verdict(tally)),
    );
  }

  renew(share: Share, lease: number, done: Done<boolean>): void {
    ballot<LockSession, boolean>(
      this.members,
      { ask: (member, answer) => member.renew(share, lease, answer), vote: Boolean, patient: true },
      (tally) => done(tally.error ?? this.verdict(tally) ?? undecided()),
    );
  }

  rewrite(share: Share, change: Rewrite, done: Done<number>): void {
    ballot<LockSession, number>(
      this.members,
      { ask: (member, answer) => member.rewrite(share, change, answer), vote: Boolean, patient: true },
      (tally) => {
        const held = tally.error ?? this.verdict(tally) ?? undecided();
        if (held !== true) return done(held || 0);
        const tokens = answers(tally).filter(Boolean);
        if (change.token !== 'new') return done(Math.max(...tokens));
        this.agree({ ...share, id: change.id ?? share.id }, tokens, done);
      },
    );
  }

  inspect(key: string, done: Done<LockInfo | null>): void {
    ballot<LockSession, LockInfo | null>(
      this.members,
      { ask: (member, answer) => member.inspect(key, answer), vote: ignore },
      (tally) => done(tally.error ?? this.merge(answers(tally))),
    );
  }

  forceRelease(key: string, holderId: string | undefined, done: Done<boolean>): void {
    ballot<LockSession, boolean>(
      this.members,
      { ask: (member, answer) => member.forceRelease(key, holderId, answer), vote: Boolean },
      (tally) => done(tally.error ?? tally.yes > 0),
    );
  }

  /** Any majority has every lock on at least one of its members. */
  async *scan(pattern: string): AsyncIterable<string[]> {
    for (const member of await this.reachable()) yield* member.scan(pattern);
  }

  async ping(): Promise<void> {
    await this.reachable();
  }

  async close(): Promise<void> {
    await Promise.all(this.members.map((member) => member.close()));
  }

  private reachable(): Promise<LockSession[]> {
    return new Promise((resolve, reject) =>
      ballot<LockSession, LockSession>(
        this.members,
        { ask: (member, answer) => void member.ping().then(() => answer(member), answer), vote: () => true },
        (tally) => (tally.error ? reject(tally.error) : resolve(answers(tally))),
      ),
    );
  }

  private verdict({ yes, no }: Tally<unknown>): boolean | undefined {
    return yes >= this.majority || (no > this.members.length - this.majority ? false : undefined);
  }

  /** The next holder's majority shares a member with ours, so it draws a larger token once they all know this one. */
  private agree(share: Share, tokens: number[], done: Done<number>): void {
    const token = Math.max(...tokens);
    if (tokens.every((each) => each === token)) done(token);
    else this.rewrite(share, { token }, done);
  }

  /** Gives back a minority of grants, and takes the waiter's place on those members too. */
  private refusal(claim: Claim, tally: Tally<ClaimResult>): ClaimResult {
    this.members.forEach((member, index) => {
      const result = tally.results[index];
      if (claim.id === 0 || (result && !(result instanceof StoreError) && result.type !== 'granted')) return;
      member.release(claim, true, ignore);
      if (claim.waiters > 0) member.claim({ ...claim, id: 0 }, ignore);
    });
    const results = answers(tally);
    const conflict = results.find((result) => result.type === 'conflict');
    const delays = results
      .map((result) => (result.type === 'refused' ? result.retryIn : 0))
      .sort((a, b) => a - b);
    return (
      conflict ?? {
        type: 'refused',
        retryIn: delays[this.majority - 1],
        split: claim.id !== 0 && tally.yes > 0,
      }
    );
  }

  /** A holder counts unless so many members deny it that it cannot have a majority. */
  private merge(infos: (LockInfo | null)[]): LockInfo | null {
    const found = infos.filter((info) => info !== null).sort((a, b) => b.ttl - a.ttl);
    const needed = this.majority - (this.members.length - infos.length);
    const votes = new Map<string, number>();
    const holders = found
      .flatMap((info) => info.holders)
      .filter(({ id }) => votes.set(id, (votes.get(id) ?? 0) + 1).get(id) === needed);
    if (holders.length === 0) return null;
    return { ...found[needed - 1], waiters: Math.max(...found.map((info) => info.waiters)), holders };
  }
}

function answers<T>({ results }: Tally<T>): T[] {
  return results.filter((result): result is T => result !== undefined && !(result instanceof StoreError));
}

function undecided(): StoreError {
  return new StoreError('No majority of the quorum confirmed the lock');
}
