import { now } from '../runtime/clock.js';
import { PAGE_SLOTS, SlotState, type LeasePage } from './lease-page.js';

/** Renewals in flight at first. Sending all at once would keep the garbage collector busier than Redis. */
const WINDOW = 1024;

export interface SweepHooks {
  /** A first look at a `Live` slot, without owning it. */
  isDue(page: LeasePage, slot: number, time: number): boolean;
  /** Gets the slot as `Busy`, and says whether it will call `answered` for it. */
  serve(page: LeasePage, slot: number, time: number, sweep: Sweep): boolean;
}

/** One walk over the table, at the pace of Redis's answers. */
export class Sweep {
  private window = WINDOW;
  private open = 0;
  private slot = 0;
  private page: LeasePage | undefined;

  constructor(
    private readonly pages: Iterator<LeasePage, undefined>,
    private readonly hooks: SweepHooks,
  ) {
    this.page = pages.next().value;
    this.walk();
  }

  get isDone(): boolean {
    return this.page === undefined;
  }

  /** It has taken a whole round: a server that is far away, or hangs, must not hold up the other locks. */
  hurry(): void {
    this.window *= 2;
    this.walk();
  }

  answered(): void {
    if (--this.open === this.window / 2) this.walk();
  }

  private walk(): void {
    const { hooks } = this;
    const time = now();
    for (; this.page; this.page = this.pages.next().value, this.slot = 0) {
      const { page } = this;
      for (let slot = this.slot; slot < PAGE_SLOTS; slot++) {
        if ((page.states[slot] as SlotState) !== SlotState.Live || !hooks.isDue(page, slot, time)) continue;
        if (this.open >= this.window) return void (this.slot = slot);
        if (page.swap(slot, SlotState.Live, SlotState.Busy) && hooks.serve(page, slot, time, this))
          this.open++;
      }
    }
  }
}
