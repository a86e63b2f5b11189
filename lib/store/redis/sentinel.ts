import type { Redis, RedisOptions } from 'ioredis';
import { now } from '../../runtime/clock.js';
import { StoreError } from '../lock-store.js';
import {
  Connection,
  isReply,
  isSilence,
  onSilence,
  silence,
  type Address,
  type Endpoint,
} from './connection.js';

/** What one Sentinel said of the group. */
export interface View {
  /** It was true at some time after this. */
  readonly askedAt: number;
  readonly primary: Address;
  /** Grows with each failover. */
  readonly epoch: number;
  /** A replica may be a primary already, though no Sentinel names it yet. */
  readonly isPromoting: boolean;
  readonly replicas: number;
  /** How many it knows, itself included. */
  readonly sentinels: number;
}

export interface SentinelHooks {
  /** It has answered, failed, or become absent. */
  changed(): void;
  advise(message: string): void;
}

/** The failover states after the election, and before `get-master-addr-by-name` gives the new primary. */
const PROMOTING = /^(select_|send_|wait_promotion)/;
const PEERS_INTERVAL = 2000;

/** One Sentinel, and its last answer. */
export class Sentinel {
  view: View | undefined;
  peers: Address[] = [];
  /** Since its last answer. */
  failure: { error: StoreError; at: number } | undefined;
  /** Down or slow, so that no lock waits for it. */
  isAbsent = false;
  private readonly connection: Connection;
  private peersAskedAt = -Infinity;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly group: Pick<RedisOptions, 'name' | 'updateSentinels'>,
    private readonly hooks: SentinelHooks,
  ) {
    this.connection = new Connection(endpoint, {
      prepare: (client) => this.look(client),
      up: () => this.settle(undefined),
      down: (error, wasReady) => {
        // A socket that merely dropped gets one attempt to come back.
        if (wasReady && !isSilence(error) && !this.isAbsent) this.expectAnswer();
        else this.settle(error);
      },
    });
    this.expectAnswer();
  }

  /** Does nothing while an answer is due. */
  ask(): void {
    const { connection } = this;
    if (this.timer || !connection.isReady) return;
    const { generation } = connection;
    this.expectAnswer();
    this.look(connection.client).then(
      () => generation === connection.generation && this.settle(undefined),
      (error) => generation === connection.generation && connection.drop(error),
    );
  }

  hurry(): void {
    this.connection.hurry();
  }

  close(): void {
    this.stopTimer();
    this.connection.close();
  }

  private async look(client: Redis): Promise<void> {
    const askedAt = now();
    const command = (name: string) => client.call('SENTINEL', name, this.group.name!);
    const wantsPeers = this.group.updateSentinels && askedAt - this.peersAskedAt > PEERS_INTERVAL;
    // In this order, the address is never older than the epoch.
    const [state, address, peers] = (await Promise.all([
      command('master').catch((error) => this.refused(error, 'master')),
      command('get-master-addr-by-name'),
      wantsPeers && command('sentinels').catch((error) => this.refused(error, 'sentinels')),
    ])) as [string[], string[] | null, string[][] | false];
    if (!address) throw new StoreError(`Sentinel knows no primary named "${this.group.name}"`);
    this.view = {
      askedAt,
      primary: { host: address[0], port: Number(address[1]) },
      epoch: Number(field(state, 'config-epoch')),
      isPromoting: PROMOTING.test(field(state, 'failover-state')),
      replicas: Number(field(state, 'num-slaves')),
      sentinels: Number(field(state, 'num-other-sentinels')) + 1,
    };
    if (!peers) return;
    this.peersAskedAt = askedAt;
    this.peers = peers
      .filter((peer) => !field(peer, 'flags').includes('s_down'))
      .map((peer) => ({ host: field(peer, 'ip'), port: Number(field(peer, 'port')) }));
  }

  private refused(error: unknown, command: string): [] {
    if (!isReply(error) || /NOAUTH/.test(error.message)) throw error;
    if (!/No such master/i.test(error.message)) {
      this.hooks.advise(
        `Sentinel refuses SENTINEL ${command.toUpperCase()}, so a failover may give a lock two holders. ` +
          `Give its user the right +sentinel|${command}.`,
      );
    }
    return [];
  }

  /** After half the timeout the Sentinel counts as absent, and after all of it the socket is given up. */
  private expectAnswer(): void {
    const { timeout } = this.endpoint;
    this.startTimer(Math.min(timeout / 2, 1000), () => {
      this.isAbsent = true;
      this.startTimer(timeout / 2, () => this.connection.isReady && this.connection.drop(silence(timeout)));
      this.hooks.changed();
    });
  }

  private settle(error: StoreError | undefined): void {
    this.stopTimer();
    this.failure = error && { error, at: now() };
    this.isAbsent = error !== undefined;
    this.hooks.changed();
  }

  private startTimer(delay: number, task: () => void): void {
    this.stopTimer();
    const timer: NodeJS.Timeout = (this.timer = onSilence(delay, () => this.timer === timer && task()));
  }

  private stopTimer(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }
}

/** Sentinel's replies are flat lists of names and values. */
function field(reply: string[], name: string): string {
  const index = reply.findIndex((item, place) => place % 2 === 0 && item === name);
  return index < 0 ? '' : reply[index + 1];
}
