import { deadlineOf, now } from '../runtime/clock.js';
import { detached } from '../runtime/detach.js';
import { StoreError, type LockSession, type LockStore, type Share, type Terms } from '../store/lock-store.js';
import { LeasePage, SlotFlag, SlotState } from './lease-page.js';
import {
  Gauge,
  heartbeatOf,
  roundOf,
  type Command,
  type Renewal,
  type RenewerSettings,
  type Report,
} from './protocol.js';
import { Sweep } from './sweep.js';

/** By a slot's flags: as much of its terms as renewing and releasing need. */
const TERMS = Array.from({ length: 8 }, (_, flags): Terms => ({
  mode: flags & SlotFlag.Shared ? 'read' : 'write',
  minHold: flags & SlotFlag.MinHold,
  permits: 1,
  lease: 0,
  fair: false,
}));

/** The main thread goes first at `maxHold`, so that the signal aborts before the key is free. */
const MAX_HOLD_GRACE = 100;

/** The one renewal loop. It runs on the watchdog's thread, or on the main one where there are no threads. */
export class Renewer {
  private readonly session: LockSession;
  private readonly pages = new Map<number, LeasePage>();
  private readonly timer: NodeJS.Timeout;
  private readonly interval: number;
  private lastRound = now();
  private sweep: Sweep | undefined;
  private ended: string[] = [];
  private renewals: Renewal[] = [];

  constructor(
    store: LockStore,
    private readonly settings: RenewerSettings,
    private readonly report: (report: Report) => void,
    outage: (error: StoreError | undefined) => void = () => undefined,
  ) {
    const { owner, lease } = settings;
    const reconnected = () => this.handle({ type: 'recheck' });
    this.session = store.open({ owner, lease, reconnected, outage, advise: () => undefined });
    this.interval = roundOf(lease);
    this.timer = detached(() => setInterval(() => this.tick(), this.interval));
  }

  handle(command: Command): void {
    if (command.type === 'add') this.pages.set(command.id, new LeasePage(command.keyUnits, command.buffer));
    else if (command.type === 'remove') this.pages.delete(command.id);
    else this.round(Infinity);
  }

  close(): Promise<void> {
    clearInterval(this.timer);
    this.pages.clear();
    return this.session.close();
  }

  private tick(): void {
    const { gauges } = this.settings;
    const time = now();
    const missed = Math.floor((time - this.lastRound) / this.interval) - 1;
    if (missed > 0) Atomics.add(gauges, Gauge.MissedRounds, BigInt(missed));
    Atomics.store(gauges, Gauge.LastRound, BigInt(Math.ceil(time)));
    this.lastRound = time;
    if (this.sweep && !this.sweep.isDone) this.sweep.hurry();
    else this.round(time + this.interval / 2);
  }

  /** Renews what is due by `horizon`. A renewal that fails stays due, so the next round tries again. */
  private round(horizon: number): void {
    const { gauges, maxStall } = this.settings;
    const stalled = now() - Number(Atomics.load(gauges, Gauge.Heartbeat)) > maxStall + heartbeatOf(maxStall);
    this.sweep = new Sweep(this.pages.values(), {
      isDue: (page, slot, time) => isOverLimit(page, slot, time) || (!stalled && page.dues[slot] <= horizon),
      serve: (page, slot, time, sweep) => this.serve(page, slot, time, sweep),
    });
  }

  private serve(page: LeasePage, slot: number, sentAt: number, sweep: Sweep): boolean {
    const flags = page.flags[slot];
    const share: Share = { key: page.readKey(slot), id: page.ids[slot], terms: TERMS[flags] };
    if (isOverLimit(page, slot, sentAt)) {
      this.leave(page, slot, SlotState.Stopped);
      this.session.release(share, false, () => undefined);
      return false;
    }
    const isFixed = (flags & SlotFlag.Fixed) !== 0;
    // Past its deadline the holder may have been told that it lost the lock.
    if (!isFixed && page.deadline(slot) <= sentAt) {
      this.leave(page, slot, SlotState.Live);
      return false;
    }
    this.session.renew(share, isFixed ? 0 : this.settings.lease, (held) => {
      if (isFixed) this.settle(page, slot, held, sentAt);
      else this.renewed(share, page, slot, held, sentAt);
      sweep.answered();
    });
    return true;
  }

  private renewed(
    { key }: Share,
    page: LeasePage,
    slot: number,
    held: boolean | StoreError,
    sentAt: number,
  ): void {
    const { lease, gauges } = this.settings;
    if (held === true) Atomics.store(page.confirmed, slot, BigInt(Math.floor(deadlineOf(sentAt, lease))));
    const lateness = Math.max(sentAt - page.dues[slot], 0);
    if (!this.settle(page, slot, held, sentAt)) return;
    Atomics.add(gauges, held === true ? Gauge.Renewals : Gauge.Failures, 1n);
    if (gauges[Gauge.Listening] === 0n) return;
    const error = held === true ? undefined : held ? held.message : 'The lock is gone from Redis';
    this.reportSoon();
    this.renewals.push({ key, duration: now() - sentAt, lateness, error });
  }

  /** False if the holder let go meanwhile, and then the outcome means nothing. */
  private settle(page: LeasePage, slot: number, held: boolean | StoreError, sentAt: number): boolean {
    if (!(held instanceof StoreError)) page.dues[slot] = sentAt + this.settings.lease / 3;
    return this.leave(page, slot, held === false ? SlotState.Taken : SlotState.Live);
  }

  private leave(page: LeasePage, slot: number, state: SlotState): boolean {
    const key = state === SlotState.Live ? undefined : page.readKey(slot);
    if (!page.swap(slot, SlotState.Busy, state)) {
      Atomics.store(page.states, slot, SlotState.Free);
      return false;
    }
    if (key !== undefined) {
      this.reportSoon();
      this.ended.push(key);
    }
    return true;
  }

  private reportSoon(): void {
    if (this.ended.length > 0 || this.renewals.length > 0) return;
    queueMicrotask(() => {
      const { ended, renewals } = this;
      [this.ended, this.renewals] = [[], []];
      if (renewals.length > 0) this.report({ type: 'renewals', renewals });
      if (ended.length > 0) this.report({ type: 'ended', keys: ended });
    });
  }
}

function isOverLimit(page: LeasePage, slot: number, time: number): boolean {
  return page.limits[slot] + MAX_HOLD_GRACE <= time;
}
