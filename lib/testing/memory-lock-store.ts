import { toKey } from '../keys/key-list.js';
import { parseBoolean } from '../options/values.js';
import { LockStore, type LockSession, type StoreClient, type Terms } from '../store/lock-store.js';
import { MemoryServer } from './memory-server.js';
import { MemorySession } from './memory-session.js';

const OCCUPANT = { owner: 'occupant', lease: 30_000 };
const EXCLUSIVE: Terms = { mode: 'write', permits: 1, lease: 0, minHold: 0, fair: false };

/**
 * Real locks with no Redis and no thread, for `.overrideProvider(LockStore).useValue(store)`.
 * Applications that are given the same store exclude each other.
 */
export class MemoryLockStore extends LockStore {
  readonly #server = new MemoryServer();

  /** Holds `key` as another process would, until the function that it gives is called. */
  occupy(key: string): () => void {
    const server = this.#server;
    const token = ++server.lastToken;
    const id = `${OCCUPANT.owner}:${token}`;
    const name = toKey(key);
    server.update(name, ({ holders }) => {
      if (holders.size > 0)
        throw new Error(
          `Cannot occupy ${JSON.stringify(name)}: it is held. Call lose(key) first to take it away`,
        );
      const times = { since: Date.now(), expiry: Infinity, keepUntil: -Infinity };
      holders.set(id, { terms: EXCLUSIVE, client: OCCUPANT, token, ...times });
    });
    return () => void server.update(name, (state) => state.evict(id));
  }

  /** Takes `key` from its holders, whose signals abort at once. Gives whether it had any. */
  lose(key: string): boolean {
    const notices = this.#server.update(toKey(key), (state) => state.evict());
    for (const tell of notices) tell();
    return notices.length > 0;
  }

  /** While `false`, calls fail as in an outage of Redis. Locks that are held stay held. */
  setAvailable(flag: boolean): void {
    const server = this.#server;
    const wasAvailable = server.isAvailable;
    server.isAvailable = parseBoolean('flag', flag);
    if (server.isAvailable && !wasAvailable) for (const client of server.clients) client.reconnected();
  }

  /** @internal */
  open(client: StoreClient): LockSession {
    return new MemorySession(this.#server, client);
  }
}
