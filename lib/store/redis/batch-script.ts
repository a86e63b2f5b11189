import type { Redis } from 'ioredis';
import { now } from '../../runtime/clock.js';
import type { StoreError, StoreHooks } from '../lock-store.js';
import type { Encoder } from './encoder.js';
import type { Scripts } from './scripts.js';
import type { Operation, Reply } from './step.js';

/** About this many operations go in a script, which is enough to hide the call's cost. */
export const BATCH = 64;
/** The same under more load: as many as keep Redis responsive. */
export const LARGE_BATCH = 192;

export type ScriptReply = (Reply | string)[] | StoreError;

/** Calls lua/batch.lua in the way that one server allows. */
export class BatchScript {
  encoder: Encoder | undefined;
  /** Whether one script may hold keys of several slots. */
  mixesSlots = false;
  isLoaded = false;

  constructor(
    private readonly scripts: Scripts,
    private readonly hooks: StoreHooks | undefined,
  ) {}

  /** Cuts operations into the batches that may share a call. One that Cluster has redirected goes alone. */
  split(operations: Operation[]): Operation[][] {
    if (operations.length === 1) return [operations];
    const batches: Operation[][] = [];
    for (let start = 0; start < operations.length;) {
      let end =
        operations[start].hops > 0
          ? start + 1
          : endOfBatch(operations, start, this.mixesSlots ? LARGE_BATCH : 1);
      for (let i = start + 1; i < end; i++) if (operations[i].hops > 0) end = i;
      batches.push(operations.slice(start, end));
      start = end;
    }
    return batches;
  }

  run(client: Redis, batch: Operation[], sentAt: number): Promise<ScriptReply> {
    const encoder = this.encoder!;
    const [first] = batch;
    const keys = this.mixesSlots && first.hops === 0 ? encoder.routingKeys(first) : encoder.keys(batch);
    if (first.asking) client.asking().catch(() => undefined);
    const payload = encoder.payload(batch, sentAt);
    const reply = this.isLoaded
      ? client.evalsha(this.scripts.batchSha, keys.length, ...keys, payload)
      : client.eval(this.scripts.batch, keys.length, ...keys, payload);
    if (this.hooks?.scriptRan) {
      reply.then(
        () => this.hooks?.scriptRan?.(now() - sentAt),
        () => undefined,
      );
    }
    return reply as Promise<ScriptReply>;
  }
}

/** Pairs each operation of a batch with its reply. */
export function forEachReply(
  batch: Operation[],
  result: ScriptReply,
  visit: (operation: Operation, reply: Reply | string | StoreError) => void,
): void {
  if (!Array.isArray(result)) return batch.forEach((operation) => visit(operation, result));
  let place = 0;
  result.forEach((reply, index) => {
    if (typeof reply !== 'number' || reply >= 0) return visit(batch[place++], reply);
    for (const end = place - reply; place < end;) visit(batch[place++], result[index - 1]);
  });
}

/**
 * About `size` operations on. Those on one key stay together, so that one script sees them all, and a small
 * rest comes along rather than cost a script of its own.
 */
export function endOfBatch(operations: Operation[], start: number, size: number): number {
  if (size > 1 && operations.length - start < size + BATCH / 2) return operations.length;
  const limit = Math.min(start + size + BATCH, operations.length);
  let end = Math.min(start + size, limit);
  while (end < limit && operations[end].key === operations[end - 1].key) end++;
  return end;
}
