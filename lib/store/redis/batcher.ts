import type { Redis } from 'ioredis';
import { now } from '../../runtime/clock.js';
import { detached } from '../../runtime/detach.js';
import { StoreError } from '../lock-store.js';
import { BATCH, endOfBatch, type BatchScript, type ScriptReply } from './batch-script.js';
import { isReply, onSilence, silence, toStoreError, type Connection } from './connection.js';
import type { Operation } from './step.js';
import type { Replicas } from './replicas.js';
import type { Neighbours } from './server.js';

const MAX_FLIGHTS = 16;
/** WAIT blocks the connection, so with replicas there are few flights, and the last takes the backlog. */
const MAX_WAITING_FLIGHTS = 4;
const BATCHES_PER_WAIT = 8;

/** Sends what one tick asks of one server in as few scripts as it can, and at once for a lone caller. */
export class Batcher {
  private queue: Operation[] = [];
  private sent = 0;
  /** Not a Set: its outgrown tables form a chain that keeps every finished call until a full collection. */
  private readonly flights: Operation[][] = [];
  private scheduled = false;
  private heardAt = 0;
  private timer: NodeJS.Timeout | undefined;
  private closed: StoreError | undefined;
  private readonly onIdle: (() => void)[] = [];
  private readonly onReady: ((error?: StoreError) => void)[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly replicas: Replicas,
    private readonly script: BatchScript,
    private readonly timeout: number,
    private readonly neighbours: Neighbours | undefined,
  ) {}

  submit(operation: Operation): void {
    if (this.closed) return this.refuse(operation, this.closed);
    this.queue.push(operation);
    this.schedule();
  }

  refuse(operation: Operation, error: StoreError): void {
    queueMicrotask(() => operation.fail(error));
  }

  async whenReady(): Promise<void> {
    if (this.connection.isReady) return;
    this.connection.hurry();
    const error =
      this.closed ?? (await new Promise<StoreError | undefined>((resolve) => this.onReady.push(resolve)));
    if (error) throw error;
  }

  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.onIdle.push(resolve);
      this.schedule();
    });
  }

  resume(): void {
    this.script.isLoaded = false;
    for (const resolve of this.onReady.splice(0)) resolve();
    this.schedule();
  }

  /** The socket dropped: what was in flight goes out again on the next one, once. */
  rewind(error: StoreError): void {
    const unanswered = this.flights.splice(0).flat();
    const hopeless = unanswered.filter((operation) => operation.resent);
    this.requeue(unanswered.filter((operation) => !operation.resent && (operation.resent = true)));
    for (const operation of hopeless) operation.fail(error);
  }

  failAll(error: StoreError): void {
    const failed = [...this.flights.splice(0).flat(), ...this.queue.slice(this.sent)];
    this.queue = [];
    this.sent = 0;
    for (const resolve of this.onReady.splice(0)) resolve(error);
    for (const operation of failed) operation.fail(error);
    for (const resolve of this.onIdle.splice(0)) resolve();
  }

  close(reason: StoreError): void {
    this.closed = reason;
    clearTimeout(this.timer);
    this.failAll(reason);
  }

  private requeue(operations: Operation[]): void {
    this.queue = operations.concat(this.queue.slice(this.sent));
    this.sent = 0;
    this.schedule();
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    // While Redis is busy with our last batch, the rest of this turn of the event loop can join the next.
    if (this.flights.length === 0) process.nextTick(this.flushDetached);
    else setImmediate(this.flushDetached);
  }

  private readonly flushDetached = (): void => detached(this.flush);

  private readonly flush = (): void => {
    this.scheduled = false;
    if (this.queue.length === 0) {
      if (this.flights.length === 0) for (const resolve of this.onIdle.splice(0)) resolve();
      return;
    }
    if (!this.connection.isReady) return this.connection.hurry();
    const waits = this.replicas.needed > 0;
    while (
      this.sent < this.queue.length &&
      this.flights.length < (waits ? MAX_WAITING_FLIGHTS : MAX_FLIGHTS)
    ) {
      const isLast = waits && this.flights.length === MAX_WAITING_FLIGHTS - 1;
      const end = endOfBatch(this.queue, this.sent, isLast ? BATCH * BATCHES_PER_WAIT : BATCH);
      const flight = this.queue.slice(this.sent, end);
      this.sent = end;
      this.send(flight);
    }
    if (this.sent * 2 >= this.queue.length) {
      this.queue = this.queue.slice(this.sent);
      this.sent = 0;
    }
  };

  private send(flight: Operation[]): void {
    const { client } = this.connection;
    const sentAt = now();
    if (this.flights.length === 0) this.heardAt = sentAt;
    this.flights.push(flight);
    this.timer ??= this.watch();

    const batches = this.script.split(flight);
    const corked = batches.length > 1 || this.replicas.needed > 0 ? client.stream : undefined;
    corked?.cork();
    const replies = batches.map((batch) => this.script.run(client, batch, sentAt));
    const writes = flight.some((operation) => operation.needsReplicas);
    let confirmed = writes ? this.replicas.confirm(client) : undefined;
    corked?.uncork();
    this.script.isLoaded = true;
    if (this.replicas.watch) confirmed = this.vouched(client, writes, confirmed, replies);

    if (replies.length === 1 && !confirmed) {
      replies[0].then(
        (reply) => this.land(flight, batches, [reply], undefined),
        (error) => this.land(flight, batches, [this.failure(flight, error)], undefined),
      );
      return;
    }
    const caught = (error: unknown) => this.failure(flight, error);
    void Promise.all([confirmed?.catch(caught), ...replies.map((reply) => reply.catch(caught))]).then(
      ([unconfirmed, ...results]) => this.land(flight, batches, results, unconfirmed),
    );
  }

  /** A flight stays in the air during a failover, so that it is rewound to the new primary, releases too. */
  private async vouched(
    client: Redis,
    writes: boolean,
    confirmed: Promise<StoreError | undefined> | undefined,
    replies: Promise<ScriptReply>[],
  ): Promise<StoreError | undefined> {
    this.replicas.watch!.askAhead();
    const [unconfirmed] = await Promise.all([confirmed, Promise.allSettled(replies)]);
    return (await this.replicas.ruleOutFailover(client, writes && !unconfirmed)) ?? unconfirmed;
  }

  /** An error of the socket is left to the connection, which resends or fails the whole flight. */
  private failure(flight: Operation[], error: unknown): StoreError {
    const ofSocket = !isReply(error) && !(error instanceof StoreError);
    if (ofSocket && this.flights.includes(flight)) this.connection.drop(error);
    return toStoreError(error);
  }

  private land(
    flight: Operation[],
    batches: Operation[][],
    results: ScriptReply[],
    unconfirmed: StoreError | undefined,
  ): void {
    // A flight that is gone was rewound or failed, and a WAIT on a later socket would confirm nothing.
    const position = this.flights.indexOf(flight);
    if (position < 0) return;
    this.flights.splice(position, 1);
    this.heardAt = now();
    const again: Operation[] = [];
    let demoted: StoreError | undefined;
    batches.forEach((batch, index) => {
      const result = results[index];
      batch.forEach((operation, place) => {
        const reply = result instanceof StoreError ? result : result[place];
        if (typeof reply === 'number' || Array.isArray(reply)) return operation.finish(reply, unconfirmed);
        const error = typeof reply === 'string' ? new StoreError(reply) : reply;
        if (error.message.startsWith('NOSCRIPT')) return void again.push(operation);
        if (this.neighbours?.redirect(operation, error)) return;
        if (/READONLY|MASTERDOWN|CROSSSLOT/.test(error.message)) demoted = error;
        operation.fail(/^MOVED/.test(error.message) && !this.neighbours ? notAlone() : error);
      });
    });
    if (again.length > 0) {
      this.script.isLoaded = false;
      this.requeue(again);
    }
    // The address may lead to the new primary by now.
    if (demoted) this.connection.drop(demoted);
    if (this.queue.length > 0 || this.onIdle.length > 0) this.schedule();
  }

  /** Only silence times out, so a long backlog that is moving does not. */
  private watch(): NodeJS.Timeout {
    return onSilence(this.heardAt + this.timeout - now(), () => {
      this.timer = undefined;
      if (this.flights.length === 0) return;
      if (now() - this.heardAt >= this.timeout) this.connection.drop(silence(this.timeout));
      else this.timer = this.watch();
    });
  }
}

function notAlone(): StoreError {
  return new StoreError('Redis answered MOVED: it is a Cluster, so set redis to { cluster: nodes }');
}
