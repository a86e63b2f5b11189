import { clean, type Parser, wrongValue } from './values.js';

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const TEN_YEARS = 3650 * UNITS.d;

interface Limits {
  /** In milliseconds. Default: 0. */
  min?: number;
  /** Whether `Infinity` is allowed. Default: `false`. */
  infinite?: boolean;
}

/** Gives whole milliseconds, rounded up, or throws a `TypeError` that names the option. */
export function parseDuration(name: string, value: unknown, limits: Limits = {}): number {
  const { min = 0, infinite = false } = limits;
  const exact = typeof value === 'number' ? value : fromText(clean(value));
  const ms = Math.abs(Math.ceil(exact));
  if (exact >= 0 && ms >= min && (ms <= TEN_YEARS || (infinite && ms === Infinity))) return ms;

  const form = `milliseconds or text such as '30s' (ms, s, m, h, d)`;
  throw wrongValue(name, `${form}, from ${min} ms to 10 years${infinite ? ', or Infinity' : ''}`, value);
}

export function duration(limits?: Limits): Parser<number> {
  return (name, value) => parseDuration(name, value, limits);
}

function fromText(text: unknown): number {
  if (text === 'infinity') return Infinity;
  const match = typeof text === 'string' && /^(\d+(?:\.\d+)?|\.\d+)\s*(ms|s|m|h|d)?$/.exec(text);
  if (!match) return NaN;
  const ms = Number(match[1]) * UNITS[match[2] ?? 'ms'];
  if (Number.isInteger(ms)) return ms;
  // In binary, 1.1 times 1000 is a hair over 1100, which must not round up.
  return ms === Infinity ? NaN : Number(ms.toPrecision(15));
}
