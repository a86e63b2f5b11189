import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { detached } from '../runtime/detach.js';
import type { StoreClient } from '../store/lock-store.js';
import { MemoryKey } from './memory-key.js';

/** Runs `task` after the current code. Fake timers stop `nextTick` and `queueMicrotask`, but no promise. */
export function soon(task: () => void): void {
  detached(() => void Promise.resolve().then(task));
}

/** What the applications on one store share, as they would a Redis server. */
export class MemoryServer {
  readonly keys = new Map<string, MemoryKey>();
  readonly clients = new Set<StoreClient>();
  isAvailable = true;
  lastToken = 0;
  private readonly awaited = new Set<string>();
  private keepAlive: MessagePort | undefined;

  /** Every change to a key goes through here, so that its waiters hear of it. */
  update<T>(key: string, change: (state: MemoryKey) => T): T {
    const state = this.keys.get(key) ?? new MemoryKey(key);
    const result = change(state);
    if (state.places.size + state.holders.size > 0) this.keys.set(key, state);
    else this.keys.delete(key);
    if (state.places.size > 0) {
      this.awaited.add(key);
      soon(() => this.isAvailable && state.wakeWaiters());
    } else {
      this.awaited.delete(key);
    }
    this.stayAlive(this.awaited.size > 0);
    return result;
  }

  /** Stands in for the socket to Redis. A timer would do, but fake timers would count and run it. */
  private stayAlive(needed: boolean): void {
    if (needed) return (this.keepAlive ??= new MessageChannel().port1).ref();
    this.keepAlive?.close();
    this.keepAlive = undefined;
  }
}
