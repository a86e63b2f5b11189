export const PAGE_SLOTS = 1024;

/**
 * Who owns a slot. The main thread fills a slot and makes it `Live`; the renewer reads it only after it
 * has swapped `Live` for `Busy`. A slot that is given up while `Busy` is not reused until the renewer
 * has made it `Free`, so a renewal in flight can never write into another lock's slot.
 */
export enum SlotState {
  Free,
  Live,
  Busy,
  /** Gone from Redis. */
  Taken,
  /** Released by the renewer, at `maxHold`. */
  Stopped,
  GivenUp,
}

export enum SlotFlag {
  /** The lease is fixed: only look whether the lock is still there. */
  Fixed = 1,
  Shared = 2,
  MinHold = 4,
}

/** A block of slots in memory that both threads share. Each slot holds one lease. */
export class LeasePage {
  readonly buffer: SharedArrayBuffer;
  readonly ids: Float64Array;
  /** When the next renewal is due. */
  readonly dues: Float64Array;
  /** When `maxHold` ends. */
  readonly limits: Float64Array;
  /** The deadline of the grant itself. */
  readonly deadlines: Float64Array;
  /** The deadline of the last confirmed renewal; integers, since only they can be read atomically. */
  readonly confirmed: BigInt64Array;
  readonly states: Int32Array;
  readonly flags: Uint16Array;
  private readonly confirmedHalves: Int32Array;
  private readonly keyLengths: Uint16Array;
  private readonly keys: DataView;
  private readonly keyBytes: Buffer;

  constructor(
    /** The longest key that fits, in UTF-16 units. */
    readonly keyUnits: number,
    buffer?: SharedArrayBuffer,
  ) {
    const shared = (this.buffer = buffer ?? new SharedArrayBuffer(PAGE_SLOTS * (48 + 2 * keyUnits)));
    const at = (bytesPerSlot: number) => bytesPerSlot * PAGE_SLOTS;
    this.ids = new Float64Array(shared, at(0), PAGE_SLOTS);
    this.dues = new Float64Array(shared, at(8), PAGE_SLOTS);
    this.limits = new Float64Array(shared, at(16), PAGE_SLOTS);
    this.deadlines = new Float64Array(shared, at(24), PAGE_SLOTS);
    this.confirmed = new BigInt64Array(shared, at(32), PAGE_SLOTS);
    this.confirmedHalves = new Int32Array(shared, at(32), 2 * PAGE_SLOTS);
    this.states = new Int32Array(shared, at(40), PAGE_SLOTS);
    this.flags = new Uint16Array(shared, at(44), PAGE_SLOTS);
    this.keyLengths = new Uint16Array(shared, at(46), PAGE_SLOTS);
    this.keys = new DataView(shared, at(48));
    this.keyBytes = Buffer.from(shared, at(48));
  }

  /** Also forgets the last lease's renewals. */
  writeKey(slot: number, key: string): void {
    const start = slot * this.keyUnits;
    for (let i = 0; i < key.length; i++) this.keys.setUint16(2 * (start + i), key.charCodeAt(i), true);
    this.keyLengths[slot] = key.length;
    this.confirmedHalves[2 * slot] = this.confirmedHalves[2 * slot + 1] = 0;
  }

  readKey(slot: number): string {
    const start = 2 * slot * this.keyUnits;
    return this.keyBytes.toString('utf16le', start, start + 2 * this.keyLengths[slot]);
  }

  deadline(slot: number): number {
    return Math.max(this.deadlines[slot], Number(Atomics.load(this.confirmed, slot)));
  }

  swap(slot: number, from: SlotState, to: SlotState): boolean {
    return Atomics.compareExchange(this.states, slot, from, to) === (from as number);
  }
}
