import { createHash } from 'node:crypto';

export type Random = ReturnType<typeof randomOf>;

/** The same name always gives the same numbers. */
export function randomOf(name: string) {
  let state = createHash('sha256').update(name).digest().readUInt32BE() || 1;
  function next() {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  }
  const between = (low: number, high: number) => low + Math.floor(next() * (high - low + 1));
  return {
    between,
    chance: (odds: number) => next() < odds,
    pick: <T>(items: readonly T[]) => items[between(0, items.length - 1)],
    shuffled: <T>(items: readonly T[]) =>
      items
        .map((item) => ({ item, place: next() }))
        .sort((a, b) => a.place - b.place)
        .map(({ item }) => item),
  };
}
