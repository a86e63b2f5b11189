import type { Redis } from 'ioredis';
import { isReply } from './connection.js';
import type { Identity } from './encoder.js';
import type { Scripts } from './scripts.js';
import { redissonChannel } from './subscriber.js';

export interface Abilities {
  /** It answers CROSSSLOT to a script with several keys. */
  readonly sharded: boolean;
  /** One script can safely serve many slots: see lua/probe.lua. */
  readonly mixesSlots: boolean;
  readonly tellsRedisson: boolean;
}

export function wakeChannel({ prefix, owner }: Identity): string {
  return `${prefix}wake:${owner}`;
}

/** `foreignKey` is a key of another primary, if there is one. */
export async function probe(
  client: Redis,
  identity: Identity,
  scripts: Scripts,
  foreignKey?: string,
): Promise<Abilities> {
  const { prefix } = identity;
  const scattered = [...'abcdefgh'].map((letter) => prefix + letter);
  const channels = [wakeChannel(identity), redissonChannel(prefix)];
  const [sharded, reply] = await Promise.all([
    client.eval('return 0', scattered.length, ...scattered).then(
      () => false,
      (error: Error) =>
        /CROSSSLOT|MOVED|TRYAGAIN|ASK|CLUSTERDOWN/.test(error.message) || Promise.reject(error),
    ),
    client.eval(scripts.probe, 0, ...channels, ...(foreignKey ? [foreignKey] : [])),
  ]);
  const [tellsRedisson, mixesSlots] = reply as number[];
  return { sharded, mixesSlots: mixesSlots === 1, tellsRedisson: tellsRedisson === 1 };
}

/** The server's eviction policy, if it will tell. */
export async function evictionPolicy(client: Redis): Promise<string | undefined> {
  const unlessRefused = (error: unknown) => (isReply(error) ? undefined : Promise.reject(error));
  const info = await client.info('memory').catch(unlessRefused);
  const policy = /maxmemory_policy:(\S+)/.exec(info ?? '')?.[1];
  return (
    policy ??
    ((await client.config('GET', 'maxmemory-policy').catch(unlessRefused)) as string[] | undefined)?.[1]
  );
}
