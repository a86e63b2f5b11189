import type { Redis } from 'ioredis';
import { now } from '../../runtime/clock.js';
import { within } from '../../runtime/detach.js';
import {
  StoreError,
  type Claim,
  type ClaimResult,
  type Done,
  type LockInfo,
  type LockSession,
  type Rewrite,
  type Share,
  type StoreClient,
} from '../lock-store.js';
import { ClusterTopology } from './cluster-topology.js';
import { silence, toStoreError } from './connection.js';
import { ForceReleaseOperation, InspectOperation } from './inspection.js';
import { ClaimOperation, ReleaseOperation, RenewOperation, RewriteOperation } from './operations.js';
import { credentialsOf, type RedisTarget } from './redis-target.js';
import { loadScripts } from './scripts.js';
import type { Server } from './server.js';
import { singleTopology, type Topology } from './topology.js';

export interface SessionOptions {
  readonly client: StoreClient;
  readonly replicas: number | 'auto';
  readonly timeout: number;
  readonly inQuorum: boolean;
}

/** The same for every member of a quorum, so that they all put waiters in one order. */
const CLOCK_OFFSET = Math.round((Date.now() - now()) * 1000);
const CLOSE_TIMEOUT = 1000;

/** One application's locks on one Redis deployment. */
export class RedisSession implements LockSession {
  private readonly topology: Topology;
  /** Keys for which we listen to Redisson, and where. */
  private readonly followed = new Map<string, Server>();

  constructor(
    private readonly target: RedisTarget,
    private readonly options: SessionOptions,
  ) {
    const { client, replicas, timeout, inQuorum } = options;
    const { owner, lease } = client;
    const identity = { prefix: target.prefix, owner, lease, clockOffset: inQuorum && CLOCK_OFFSET };
    const context = { client, identity, scripts: loadScripts(), replicas, inQuorum };
    const endpoint = {
      options: () => ({ ...target.options, ...credentialsOf(target) }),
      timeout,
      maxPause: Math.min(lease / 10, 500),
    };
    this.topology = target.cluster
      ? new ClusterTopology(target, endpoint, context)
      : singleTopology(endpoint, context);
  }

  claim(claim: Claim, done: Done<ClaimResult>): void {
    this.topology.submit(new ClaimOperation(claim, done, this.follow));
  }

  release(share: Share, undo: boolean, done: Done<boolean | undefined>): void {
    this.topology.submit(new ReleaseOperation(share, undo, done));
  }

  renew(share: Share, lease: number, done: Done<boolean>): void {
    this.topology.submit(new RenewOperation(share, lease, done));
  }

  rewrite(share: Share, change: Rewrite, done: Done<number>): void {
    this.topology.submit(new RewriteOperation(share, change, done));
  }

  inspect(key: string, done: Done<LockInfo | null>): void {
    this.topology.submit(new InspectOperation(key, done));
  }

  forceRelease(key: string, holderId: string | undefined, done: Done<boolean>): void {
    this.topology.submit(new ForceReleaseOperation(key, holderId, done));
  }

  async *scan(pattern: string): AsyncIterable<string[]> {
    const { prefix } = this.target;
    const match = prefix.replace(/[\\*?[\]]/g, '\\$&') + pattern;
    for (const server of await this.topology.servers()) {
      let cursor = '0';
      do {
        const [next, names] = await this.command(server, (redis) =>
          redis.scanBuffer(cursor, 'MATCH', match, 'COUNT', 500),
        );
        cursor = next.toString();
        yield names
          .filter((name) => !name.includes(0xff))
          .map((name) => name.toString().slice(prefix.length));
      } while (cursor !== '0');
    }
  }

  async ping(): Promise<void> {
    const servers = await this.topology.servers();
    await Promise.all(servers.map((server) => this.command(server, (redis) => redis.ping())));
  }

  async close(): Promise<void> {
    await within(Math.min(this.options.timeout, CLOSE_TIMEOUT), this.topology.idle());
    this.topology.close(new StoreError('The application is closing'));
  }

  private readonly follow = ({ key, waiters }: Claim, heldByRedisson: boolean): void => {
    if (!heldByRedisson && this.followed.size === 0) return;
    const before = this.followed.get(key);
    const server = heldByRedisson && waiters > 0 ? this.topology.serverOf(key) : undefined;
    if (before !== server) before?.subscriber?.unfollow(key, before.isSharded);
    server?.subscriber?.follow(key, server.isSharded);
    if (server) this.followed.set(key, server);
    else this.followed.delete(key);
  };

  private async command<T>(server: Server, send: (redis: Redis) => Promise<T>): Promise<T> {
    const { timeout } = this.options;
    let answer: { reply: T } | undefined;
    try {
      await within(
        timeout,
        server.client().then(async (redis) => (answer = { reply: await send(redis) })),
      );
    } catch (error) {
      throw toStoreError(error);
    }
    if (!answer) throw silence(timeout);
    return answer.reply;
  }
}
