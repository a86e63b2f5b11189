import { CLUSTER_OPTION_NAMES, REDIS_OPTION_NAMES } from './ioredis-names.js';
import type { RedisSource } from './module-options.interface.js';
import { isObject, optionError, optionsOf, parseInteger, type Parser, wrongValue } from './values.js';

type Fields = Record<string, unknown>;

/** An unset variable must not give each instance its own localhost, and so its own locks. */
export function unsetError(name: string): TypeError {
  return optionError(name, 'is empty or undefined: is an environment variable missing?');
}

export function parseSource(name: string, value: unknown): RedisSource {
  if (!isObject(value) || !(isClient(value) || 'cluster' in value)) return parseServer(name, value);
  if (isClient(value)) return value as RedisSource;
  const source = parseCluster(name, value);
  if (!source.cluster) throw unsetError(`${name}.cluster`);
  return source as RedisSource;
}

export function parseQuorum(name: string, value: unknown): RedisSource[] {
  if (!Array.isArray(value) || value.length < 3) {
    throw optionError(name, 'must be a list of three or more independent servers');
  }
  const sources = listOf(parseSource)(name, value);
  const addresses = sources.map(addressOf);
  addresses.forEach((address, index) => {
    const first = addresses.indexOf(address);
    if (first < index) throw optionError(`${name}[${index}]`, `is the same server as "${name}[${first}]"`);
  });
  return sources;
}

/** By shape, since the application may have another copy of ioredis. */
function isClient(value: Fields): boolean {
  return typeof value.duplicate === 'function';
}

function listOf<T>(parse: Parser<T>): Parser<T[]> {
  return (name, value) => {
    if (!Array.isArray(value)) throw wrongValue(name, 'a list', value);
    if (value.length === 0) throw unsetError(name);
    return Array.from(value, (item, index) => parse(`${name}[${index}]`, item));
  };
}

const parseCluster = optionsOf({
  cluster: listOf((name, node) =>
    typeof node === 'number' ? parsePort(name, node) : parseServer(name, node),
  ),
  options(name, value) {
    const options = knownFields(name, value, CLUSTER_OPTION_NAMES);
    if (options.redisOptions) knownFields(`${name}.redisOptions`, options.redisOptions, REDIS_OPTION_NAMES);
    return options;
  },
});

function parseServer(name: string, value: unknown): string | Fields {
  if (value === undefined || value === null) throw unsetError(name);
  if (typeof value === 'string') return parseUrl(name, value);
  if (!isObject(value)) throw wrongValue(name, 'a URL, ioredis options or an ioredis client', value);

  const options = knownFields(name, value, REDIS_OPTION_NAMES);
  if (Object.values(options).every((field) => field === undefined)) throw unsetError(name);
  if (options.db !== undefined) options.db = parseInteger(`${name}.db`, options.db, 0);
  if (options.sentinels) {
    options.sentinels = listOf(parseServer)(`${name}.sentinels`, options.sentinels);
    options.name = parseText(`${name}.name`, options.name);
  } else if (options.path) {
    options.path = parseText(`${name}.path`, options.path);
  } else {
    if ('host' in options) options.host = parseHost(`${name}.host`, options.host);
    if ('port' in options) options.port = parsePort(`${name}.port`, options.port);
    const unset = ['sentinels', 'path'].find((field) => field in options);
    if (unset && !options.host) throw unsetError(`${name}.${unset}`);
  }
  return options;
}

function knownFields(name: string, value: unknown, known: ReadonlySet<string>): Fields {
  if (!isObject(value)) throw wrongValue(name, 'an object', value);
  const unknown = Object.keys(value).find((field) => !known.has(field));
  if (unknown === undefined) return { ...value };
  const hint = unknown === 'url' ? `; give the URL itself as "${name}"` : '';
  throw optionError(`${name}.${unknown}`, `is not an option of ioredis${hint}`);
}

function parseText(name: string, value: unknown): string {
  if (typeof (value ?? '') !== 'string') throw wrongValue(name, 'text', value);
  const text = (value as string | undefined)?.trim();
  if (!text || text === 'undefined') throw unsetError(name);
  return text;
}

function parseHost(name: string, value: unknown): string {
  const host = parseText(name, value);
  if (/[/@\s]|^[^:]*:\d+$/.test(host))
    throw optionError(name, 'must be a host name alone, not a URL or port');
  return host;
}

function parsePort(name: string, value: unknown): number {
  if (value === undefined || value === '') throw unsetError(name);
  return parseInteger(name, value, 1, 65_535);
}

/** No error here repeats the text, which may hold a password. */
function parseUrl(name: string, value: string): string {
  // ioredis takes REDISS:// for a URL, but turns TLS on only for the lower case.
  const text = parseText(name, value).replace(/^rediss?:/i, (scheme) => scheme.toLowerCase());
  if (/^\/[^/]/.test(text)) return text;
  const url = toUrl(text);
  const valid = url && /^rediss?:$/.test(url.protocol) && /^\/?\d*$/.test(url.pathname) && !url.hash;
  if (!valid || !url.hostname || !isEncoded(url.username) || !isEncoded(url.password)) {
    const form = 'redis[s]://[user:password@]host[:port][/db], with the password percent-encoded';
    throw optionError(name, `must be a URL of the form ${form}`);
  }
  if (url.hostname === 'undefined') throw unsetError(name);
  return text;
}

function toUrl(text: string): URL | undefined {
  const full = text.includes('://') ? text : `redis://${/^\d+$/.test(text) ? 'localhost:' : ''}${text}`;
  return URL.canParse(full) ? new URL(full) : undefined;
}

function isEncoded(text: string): boolean {
  try {
    decodeURIComponent(text);
    return true;
  } catch {
    return false;
  }
}

/** Equal for two sources that plainly name one server; two databases of a server fail together. */
function addressOf(source: unknown): unknown {
  if (typeof source === 'number') return addressOf({ port: source });
  if (typeof source === 'string') {
    const url = source.startsWith('/') ? undefined : toUrl(source);
    return addressOf(url ? { host: url.hostname, port: url.port } : { path: source.split('?')[0] });
  }
  const fields = source as Fields;
  const nodes = (fields.cluster ?? fields.startupNodes) as unknown[] | undefined;
  if (nodes) return nodes.map(addressOf).sort().join();
  if (isClient(fields)) return addressOf(fields.options ?? { Connector: true });
  if (fields.Connector) return Symbol('unknown address');
  if (fields.sentinels) return `${fields.name} at ${addressOf({ cluster: fields.sentinels })}`;
  const host = String(fields.host ?? 'localhost').toLowerCase();
  return fields.path ?? `${host.replace(/^(127\.0\.0\.1|\[?::1]?)$/, 'localhost')}:${fields.port || 6379}`;
}
