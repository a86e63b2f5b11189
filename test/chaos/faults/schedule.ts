import { sleep } from '../../support';
import { LEASE, now, REDIS_TIMEOUT, type Fault } from '../history';
import type { Random } from '../random';

export interface Card {
  name: string;
  /** See `Fault`. */
  recovery?: number;
  /** Causes the fault, and ends it. */
  play(random: Random): Promise<unknown>;
  /** Makes the deployment fit for the next fault. Locks must work meanwhile. */
  repair?(): Promise<unknown>;
}

/** Faults that come one after another. Decks are played side by side, so their faults overlap. */
export interface Deck {
  worker?: number;
  cards: Card[];
}

/** The longest pause between two attempts to connect, and the watchdog's next round. */
export const RECONNECT = LEASE / 10 + LEASE / 20;
/** A silent connection is only found out by a timeout. */
export const TIME_OUT = REDIS_TIMEOUT + RECONNECT;

/** Half of the faults leave time to renew, and the others may outlast the lease. */
export function someTime({ between, chance }: Random) {
  return chance(0.5) ? between(20, LEASE / 6) : between(LEASE * 0.6, LEASE * 1.8);
}

export async function during(duration: number, begin: () => unknown, end: () => unknown) {
  await begin();
  await sleep(duration);
  await end();
}

/** Plays each card once, in an order and for times that the seed decides. */
export async function play({ worker, cards }: Deck, random: Random, faults: Fault[]) {
  for (const { name, recovery, play, repair } of random.shuffled(cards)) {
    await sleep(random.between(100, 1200));
    const from = now();
    await play(random);
    faults.push({ name, worker, recovery, from, to: now() });
    await repair?.();
  }
}
