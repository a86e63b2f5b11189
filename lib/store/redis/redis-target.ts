import dns from 'node:dns';
import { Cluster, Redis, type ClusterNode, type ClusterOptions, type RedisOptions } from 'ioredis';
import type { RedisSource } from '../../options/module-options.interface.js';
import { hashTagOf } from './slots.js';

/** Where a server is and how to log in. How to retry, queue and reply is never taken from the user. */
export interface RedisTarget {
  /** The client's own prefix and then the module's. */
  readonly prefix: string;
  readonly options: RedisOptions;
  readonly cluster?: { readonly nodes: ClusterNode[]; readonly options: ClusterOptions };
  /** The options of the user's client, read again at each connect, since credentials may rotate. */
  readonly live?: Pick<RedisOptions, 'username' | 'password'>;
}

const CONNECTION = [
  ...['host', 'port', 'path', 'family', 'tls', 'db', 'username', 'password', 'connectionName', 'Connector'],
  ...['sentinels', 'name', 'sentinelUsername', 'sentinelPassword', 'sentinelTLS'],
  ...['enableTLSForSentinelMode', 'updateSentinels', 'natMap'],
];
const DISCOVERY = ['natMap', 'dnsLookup', 'resolveSrv', 'useSRVRecords', 'slotsRefreshTimeout'];

function pick<T extends object>(options: T, names: string[]): T {
  const isSet = (value: unknown) => value != null && value !== dns.lookup && value !== dns.resolveSrv;
  return Object.fromEntries(
    Object.entries(options).filter(([name, value]) => names.includes(name) && isSet(value)),
  ) as T;
}

export function connectionOptionsOf(options: RedisOptions): RedisOptions {
  return pick(options, CONNECTION);
}

/** A client that never connects lets ioredis do the parsing. */
function clientOf(source: RedisSource): Redis | Cluster {
  if (typeof source === 'string') return new Redis(source, { lazyConnect: true });
  if ('duplicate' in source) return source;
  if ('cluster' in source) return new Cluster(source.cluster, { ...source.options, lazyConnect: true });
  return new Redis({ ...source, lazyConnect: true });
}

export function targetOf(source: RedisSource, keyPrefix: string): RedisTarget {
  const client = clientOf(source);
  const prefix = `${client.options.keyPrefix ?? ''}${keyPrefix}`.toWellFormed();
  if (prefix.includes('{') && !hashTagOf(prefix)) {
    throw new TypeError(
      'keyPrefix has a "{" that opens no hash tag: close it, as in "{app}:", or leave it out',
    );
  }
  if (!client.isCluster) {
    const live = (client as Redis).options;
    return { prefix, options: connectionOptionsOf(live), live };
  }
  const { options, startupNodes } = client as unknown as {
    options: ClusterOptions;
    startupNodes: ClusterNode[];
  };
  const live = options.redisOptions ?? {};
  const cluster = { nodes: startupNodes, options: pick(options, DISCOVERY) };
  return { prefix, options: connectionOptionsOf(live), cluster, live };
}

export function credentialsOf({ live }: RedisTarget): RedisOptions {
  return pick({ username: live?.username, password: live?.password }, ['username', 'password']);
}

/** The name of the first setting that a structured clone would refuse or mangle. */
function findLocal(value: unknown, path: string): string | undefined {
  if (typeof value === 'function') return path;
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return undefined;
  if (!Array.isArray(value) && (value.constructor?.name ?? 'Object') !== 'Object') return path;
  return Object.entries(value)
    .map(([name, inner]) => findLocal(inner, path ? `${path}.${name}` : name))
    .find(Boolean);
}

/** The target as it can be sent to the watchdog's thread. */
export function portable({ prefix, options, cluster }: RedisTarget): RedisTarget {
  const local = findLocal({ ...options, ...cluster?.options, cluster: cluster?.nodes }, '');
  if (local) {
    throw new TypeError(
      `The Redis setting ${local} cannot be sent to the watchdog's thread. ` +
        'Set watchdog.clientFile to a module whose default export makes the client.',
    );
  }
  return { prefix, options, cluster };
}

/** Where this host reaches a `host:port` that a server announced, if the `natMap` says. */
export function mappedAddress({ natMap }: Pick<RedisOptions, 'natMap'>, address: string) {
  return typeof natMap === 'function' ? natMap(address) : natMap?.[address];
}
