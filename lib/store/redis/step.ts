import type { Done, StoreError } from '../lock-store.js';

/** As numbered in lua/operations.lua. The quick ones try the script's short path first. */
export enum Code {
  QuickClaim = 1,
  QuickTry,
  QuickRelease,
  QuickToken,
  QuickRenew,
  QuickPass,
  Claim,
  Release,
  Renew,
  Rewrite,
  Inspect,
  ForceRelease,
}

export type Reply = number | unknown[];

/** One step of a batch: what is sent for it, and what its reply means. */
export abstract class Step<T> {
  /** It may have run already, on a connection that dropped. */
  resent = false;
  /** How often Cluster has sent it elsewhere. It then travels alone, with its keys declared. */
  hops = 0;
  asking = false;
  slot = -1;

  constructor(
    readonly code: Code,
    readonly key: string,
    readonly id: number | string,
    private readonly done: Done<T>,
  ) {}

  /** Whether it may write something that replicas must have before it counts. */
  get needsReplicas(): boolean {
    return false;
  }

  abstract argument(sentAt: number): unknown;
  protected abstract read(reply: Reply): T;

  /** `unconfirmed` is set when the replicas fell short. */
  finish(reply: Reply, unconfirmed: StoreError | undefined): void {
    this.done(unconfirmed && this.needsReplicas && this.wrote(reply) ? unconfirmed : this.read(reply));
  }

  fail(error: StoreError): void {
    this.done(error);
  }

  protected wrote(reply: Reply): boolean {
    return reply !== 0;
  }
}

/** A step of any kind: what is public of it does not depend on its result. */
export type Operation = Pick<Step<unknown>, keyof Step<unknown>>;
