import {
  isPassable,
  isPlain,
  isShared,
  type StoreError,
  type Claim,
  type ClaimResult,
  type Done,
  type Rewrite,
  type Share,
} from '../lock-store.js';
import { Code, Step, type Reply } from './step.js';

const GRANTED = 1;
const REFUSED = 2;
const CONFLICT = 3;

export class ClaimOperation extends Step<ClaimResult> {
  constructor(
    readonly claim: Claim,
    done: Done<ClaimResult>,
    /** Called before `done`, whatever the outcome. */
    private readonly follow: (claim: Claim, heldByRedisson: boolean) => void,
  ) {
    const quick = claim.id !== 0 && !claim.contended && claim.terms.minHold === 0;
    super(quick ? (claim.waiters ? Code.QuickClaim : Code.QuickTry) : Code.Claim, claim.key, claim.id, done);
  }

  override get needsReplicas(): boolean {
    return this.id !== 0;
  }

  argument(sentAt: number): unknown {
    this.claim.sentAt = sentAt;
    const { terms, waiters, arrivedAt, passable, inTurn } = this.claim;
    const { permits, lease, minHold } = terms;
    if (this.code !== Code.Claim) return isPlain(terms) ? 0 : `${terms.mode[0]} ${permits} ${lease}`;
    const arrived = Math.round(arrivedAt * 1000);
    return { mode: terms.mode[0], permits, lease, minHold, arrived, waiters, passable, inTurn };
  }

  override finish(reply: Reply, unconfirmed: StoreError | undefined): void {
    this.follow(this.claim, typeof reply !== 'number' && reply[0] === REFUSED && reply[2] === 1);
    super.finish(reply, unconfirmed);
  }

  override fail(error: StoreError): void {
    this.follow(this.claim, false);
    super.fail(error);
  }

  protected override wrote(reply: Reply): boolean {
    return typeof reply === 'number' || reply[0] === GRANTED;
  }

  protected read(reply: Reply): ClaimResult {
    if (typeof reply === 'number') return { type: 'granted', token: reply, passes: 0 };
    const [outcome, first, second] = reply as number[];
    if (outcome === GRANTED) return { type: 'granted', token: first, passes: second };
    if (outcome === CONFLICT) return { type: 'conflict', permits: first };
    return { type: 'refused', retryIn: first };
  }
}

export class ReleaseOperation extends Step<boolean | undefined> {
  private readonly shared: boolean;

  constructor(
    { key, id, terms }: Share,
    private readonly undo: boolean,
    done: Done<boolean | undefined>,
  ) {
    const quick = typeof id === 'number' && (undo || terms.minHold === 0);
    super(quick ? Code.QuickRelease : Code.Release, key, id, done);
    this.shared = isShared(terms);
  }

  argument(): unknown {
    return this.code === Code.QuickRelease ? Number(this.shared) : this.undo;
  }

  protected read(reply: Reply): boolean | undefined {
    return reply === 1 || (this.resent ? undefined : false);
  }
}

export class RenewOperation extends Step<boolean> {
  readonly shared: boolean;

  constructor(
    share: Share,
    private readonly lease: number,
    done: Done<boolean>,
  ) {
    const quick = lease > 0 && typeof share.id === 'number' && !isShared(share.terms);
    super(quick ? Code.QuickRenew : Code.Renew, share.key, share.id, done);
    this.shared = isShared(share.terms);
  }

  override get needsReplicas(): boolean {
    return this.lease > 0;
  }

  argument(): unknown {
    return this.lease;
  }

  protected read(reply: Reply): boolean {
    return reply === 1;
  }
}

export class RewriteOperation extends Step<number> {
  constructor(
    private readonly share: Share,
    private readonly change: Rewrite,
    done: Done<number>,
  ) {
    super(rewriteCode(share, change), share.key, share.id, done);
  }

  override get needsReplicas(): boolean {
    return true;
  }

  argument(): unknown {
    const { id, token, lease, minHold } = this.change;
    if (this.code === Code.QuickPass) return `w ${this.share.terms.permits}`;
    return this.code === Code.QuickToken ? token : { id: id?.toString(), token, lease, minHold };
  }

  protected read(reply: Reply): number {
    return reply as number;
  }
}

function rewriteCode(share: Share, { id, token, lease, minHold }: Rewrite): Code {
  if (typeof share.id !== 'number' || id !== undefined || lease !== undefined || minHold) return Code.Rewrite;
  if (typeof token === 'number' && isPlain(share.terms)) return Code.QuickToken;
  return token === 'new' && isPassable(share.terms) ? Code.QuickPass : Code.Rewrite;
}
