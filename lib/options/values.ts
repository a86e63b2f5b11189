/** Checks one option and gives its clean value; `name` is for the error. */
export type Parser<T> = (name: string, value: unknown) => T;

export type Parsed<P> = { [Name in keyof P]?: P[Name] extends Parser<infer T> ? T : never };

export function optionError(name: string, problem: string): TypeError {
  return new TypeError(`The lock option "${name}" ${problem}`);
}

export function wrongValue(name: string, expected: string, value: unknown): TypeError {
  return optionError(name, `must be ${expected}, not ${describe(value)}`);
}

/** Shows only short, plain text: a misplaced URL or object may hold a password. */
function describe(value: unknown): string {
  if (typeof value === 'string') return /^[\w .,+-]{0,24}$/.test(value) ? `"${value}"` : 'this text';
  if (typeof value === 'function') return 'a function';
  if (Array.isArray(value)) return 'a list';
  if (value instanceof Promise) return 'a promise';
  return isObject(value) ? 'an object' : String(value);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Text from the environment comes in any letter case and with stray spaces. */
export function clean(value: unknown): unknown {
  return typeof value === 'string' ? value.trim().toLowerCase() : value;
}

export function parseBoolean(name: string, value: unknown): boolean {
  const given = clean(value);
  if (given === true || given === 'true' || given === '1') return true;
  if (given === false || given === 'false' || given === '0') return false;
  throw wrongValue(name, 'true or false', value);
}

export function parseInteger(name: string, value: unknown, min: number, max = 2 ** 31 - 1): number {
  const number = typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value;
  if (typeof number === 'number' && Number.isInteger(number) && number >= min && number <= max) return number;
  throw wrongValue(name, `a whole number from ${min} to ${max}`, value);
}

export function oneOf<const T extends string>(...choices: T[]): Parser<T> {
  return (name, value) => {
    const given = clean(value) as T;
    if (choices.includes(given)) return given;
    throw wrongValue(name, choices.map((choice) => `'${choice}'`).join(' or '), value);
  };
}

/** Gives a parser for an object of options, which refuses unknown names and leaves out unset ones. */
export function optionsOf<P extends Record<string, Parser<unknown>>>(parsers: P): Parser<Parsed<P>> {
  const entries = Object.entries(parsers);
  return (group, options) => {
    if (!isObject(options) || typeof options.then === 'function') {
      throw wrongValue(group || 'options', 'an object', options);
    }
    const prefix = group && `${group}.`;
    for (const name in options) {
      if (Object.hasOwn(parsers, name)) continue;
      throw optionError(prefix + name, `is unknown; the options are ${Object.keys(parsers).join(', ')}`);
    }
    const parsed: Record<string, unknown> = {};
    for (const [name, parse] of entries) {
      const value = options[name];
      if (value !== undefined && value !== null) parsed[name] = parse(prefix + name, value);
    }
    return parsed as Parsed<P>;
  };
}
