import { RenewOperation } from './operations.js';
import type { Operation } from './step.js';
import { hashTagOf, slotOf, tagOf } from './slots.js';

/** `proxied` is a clustered server behind one address. */
export type Layout = 'single' | 'cluster' | 'proxied';

export interface Identity {
  readonly prefix: string;
  readonly owner: string;
  readonly lease: number;
  /** From the monotonic to the wall clock, in microseconds. Only a quorum orders its waiters by it. */
  readonly clockOffset: number | false;
}

const OWN = Buffer.of(0xff);

/** Turns operations into the arguments of lua/batch.lua. */
export class Encoder {
  /** The start of every payload: a JSON list that is not closed. */
  private readonly header: string;
  /** A tag in the prefix puts all keys in one slot, and so hides that the server is clustered. */
  private readonly isOneSlot: boolean;

  constructor(
    private readonly identity: Identity,
    readonly layout: Layout,
  ) {
    const { prefix, owner, lease, clockOffset } = identity;
    this.isOneSlot = layout === 'single' && hashTagOf(prefix) !== undefined;
    this.header = JSON.stringify([prefix, owner, `${process.pid}`, `${lease}`, layout, clockOffset]).slice(
      0,
      -1,
    );
  }

  payload(operations: readonly Operation[], sentAt: number): string {
    const values: unknown[] = [Math.round(sentAt * 1000)];
    let run: unknown[] = [];
    let last: Operation | undefined;
    for (const operation of operations) {
      const { code, id } = operation;
      const argument = operation.argument(sentAt);
      if (code !== last?.code || id !== last.id || argument !== run[2])
        values.push((run = [code, `${id}`, argument]));
      run.push(operation.key);
      if (this.layout !== 'single') run.push(this.tag(operation));
      last = operation;
    }
    return `${this.header},${JSON.stringify(values).slice(1)}`;
  }

  /** The keys of a batch that mixes slots. A primary of a Cluster then checks each key as it is used. */
  routingKeys(first: Operation): string[] {
    return this.isOneSlot ? [this.identity.prefix + first.key] : [];
  }

  /**
   * The keys of a batch on one lock. A slot that is being moved serves only scripts whose keys all
   * exist, so a renewal names no more than it needs.
   */
  keys(batch: readonly Operation[]): (string | Buffer)[] {
    const [first] = batch;
    const { prefix } = this.identity;
    const own = (name: string) =>
      Buffer.concat([Buffer.from(prefix), OWN, Buffer.from(this.tag(first) + name)]);
    const keys: (string | Buffer)[] = [prefix + first.key];
    if (batch.some((each) => !(each instanceof RenewOperation) || each.shared))
      keys.push(own(`e${first.key}`));
    if (batch.some((each) => !(each instanceof RenewOperation))) keys.push(own(`q${first.key}`), own('t'));
    return keys;
  }

  private tag(operation: Operation): string {
    if (this.layout === 'single') return '';
    if (operation.slot < 0) operation.slot = slotOf(this.identity.prefix + operation.key);
    return tagOf(operation.slot);
  }
}
