import type { Redis } from 'ioredis';
import { now } from '../../runtime/clock.js';
import { StoreError } from '../lock-store.js';
import { Connection, isReply, type Endpoint } from './connection.js';
import type { FailoverWatch } from './failover-watch.js';

/** How long "no replicas" is believed. */
const RECOUNT_AFTER = 1000;
const PROBE_TIMEOUT = 100;

/** Makes one primary's writes wait for its replicas. */
export class Replicas {
  private hasAny = false;
  private countedAt = -Infinity;
  private counting: Promise<void> | undefined;
  private method: 'info' | 'probe' | 'none' = 'info';
  private probe: Connection | undefined;
  private probed: ((error?: StoreError) => void) | undefined;

  constructor(
    private readonly wanted: number | 'auto',
    private readonly endpoint: Endpoint,
    private readonly advise: (message: string) => void,
    readonly watch: FailoverWatch | undefined,
  ) {}

  /** How many must acknowledge, as far as is known. */
  get needed(): number {
    return this.wanted === 'auto' ? Number(this.hasAny) : this.wanted;
  }

  /** The address may lead to another server now. */
  reset(): void {
    this.countedAt = -Infinity;
    this.counting = undefined;
    this.hasAny = false;
    this.method = 'info';
    this.probe?.drop(new StoreError('The connection to Redis was renewed'));
  }

  /**
   * Covers what was sent on `client` so far, and gives the error if it fell short. It returns no promise
   * when there is nothing to wait for. The caller must discard the outcome if the socket has changed.
   */
  confirm(client: Redis): Promise<StoreError | undefined> | undefined {
    if (this.needed > 0) return this.wait(client);
    if (this.wanted !== 'auto' || this.method === 'none' || now() - this.countedAt < RECOUNT_AFTER) return;
    return this.count(client).then(() => (this.hasAny ? this.wait(client) : undefined));
  }

  /** Under Sentinel, after `confirm` and the replies: gives the error if a replica may have taken over. */
  async ruleOutFailover(client: Redis, wrote: boolean): Promise<StoreError | undefined> {
    const needed = await this.watch!.vouch();
    if (needed === 0 || !wrote || this.wanted === 0 || this.method === 'none') return undefined;
    const acknowledged = await client.wait(needed, this.timeout);
    if (acknowledged >= needed) return undefined;
    return new StoreError(
      `No Sentinel answers, and only ${acknowledged} of ${needed} replicas acknowledged the lock`,
    );
  }

  close(): void {
    this.probe?.close();
  }

  private get timeout(): number {
    return Math.ceil(Math.min(this.endpoint.timeout / 4, 1000));
  }

  private async wait(client: Redis): Promise<StoreError | undefined> {
    const { needed, timeout } = this;
    const acknowledged = await this.unlessRefused(client.wait(needed, timeout));
    if (acknowledged >= needed) return undefined;
    if (this.wanted === 'auto' && this.method !== 'none') await this.count(client);
    if (this.needed === 0) return undefined;
    return new StoreError(`${acknowledged} of ${needed} replicas acknowledged the lock within ${timeout} ms`);
  }

  private async unlessRefused(wait: Promise<number>): Promise<number> {
    try {
      return await wait;
    } catch (error) {
      // A primary that was demoted also refuses WAIT, but that passes.
      if (
        this.wanted !== 'auto' ||
        !isReply(error) ||
        /replica|slave|UNBLOCKED|LOADING|BUSY/i.test(error.message)
      )
        throw error;
      this.method = 'none';
      this.hasAny = false;
      this.advise('Redis refuses WAIT, so locks do not wait for replicas and a failover may lose one.');
      return 0;
    }
  }

  private count(client: Redis): Promise<void> {
    return (this.counting ??= this.look(client)
      .then((hasAny) => {
        this.hasAny = hasAny;
        this.countedAt = now();
      })
      .finally(() => (this.counting = undefined)));
  }

  private async look(client: Redis): Promise<boolean> {
    if (this.method === 'info') {
      try {
        return /state=online/.test(await client.info('replication'));
      } catch (error) {
        if (!isReply(error) || /LOADING|BUSY/.test(error.message)) throw error;
        this.method = 'probe';
      }
    }
    // WAIT counts only replicas that have this connection's writes, so it takes a connection with none.
    const probe = await this.openProbe();
    if ((await this.unlessRefused(probe.wait(0, 0))) > 0) return true;
    // Before Redis 7.2 even that one misses a replica that is a moment behind.
    const mayBeBehind = this.method === 'probe' && (this.hasAny || this.countedAt === -Infinity);
    return mayBeBehind && (await probe.wait(1, PROBE_TIMEOUT)) > 0;
  }

  private async openProbe(): Promise<Redis> {
    const probe = (this.probe ??= new Connection(this.endpoint, {
      prepare: () => Promise.resolve(),
      up: () => this.probed?.(),
      down: (error) => this.probed?.(error),
    }));
    probe.hurry();
    const error =
      !probe.isReady && (await new Promise<StoreError | undefined>((resolve) => (this.probed = resolve)));
    if (error) throw error;
    return probe.client;
  }
}
