import type { Redis } from 'ioredis';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Open, RETRY_MS, type Setup } from './contender';

/** Starts keeping a lock alive, and gives the function that stops it. */
type KeepAlive = (key: string, renew: () => Promise<unknown>) => () => void;

const ifHolder = (command: string) =>
  `return redis.call('get', KEYS[1]) == ARGV[1] and redis.call(${command}) or 0`;

function byInterval(period: number): KeepAlive {
  return (_key, renew) => {
    const timer = setInterval(renew, period);
    return () => clearInterval(timer);
  };
}

/** A second key expires before the lock does, and its notification prompts the renewal. */
async function byShadowKey(client: Redis, setup: Setup, period: number): Promise<KeepAlive> {
  const [subscriber] = await connect(setup);
  const onExpiry = new Map<string, () => void>();
  await client.config('SET', 'notify-keyspace-events', 'Ex');
  await subscriber.on('message', (_, key) => onExpiry.get(key)?.()).subscribe('__keyevent@0__:expired');
  return (key, renew) => {
    const shadow = `shadow:${key}`;
    const arm = () => client.set(shadow, 1, 'PX', period);
    onExpiry.set(shadow, () => Promise.all([renew(), arm()]));
    void arm();
    return () => onExpiry.delete(shadow);
  };
}

/** The least that is still a lock: SET NX, and a script that deletes. With no variant, a fixed TTL. */
export const open: Open = async (setup, [variant]) => {
  const [client] = await connect(setup);
  const release = (await client.script('LOAD', ifHolder(`'del', KEYS[1]`))) as string;
  const renew = (await client.script('LOAD', ifHolder(`'pexpire', KEYS[1], ARGV[2]`))) as string;
  const keepAlive =
    (variant === 'interval' && byInterval(setup.lease / 3)) ||
    (variant === 'shadow-key' && (await byShadowKey(client, setup, setup.lease / 3)));
  const id = randomUUID();
  let holders = 0;
  return {
    async run(keys, work) {
      const key = keys as string;
      const holder = `${id}:${holders++}`;
      while (!(await client.set(key, holder, 'PX', setup.lease, 'NX'))) await sleep(RETRY_MS);
      const stop = keepAlive && keepAlive(key, () => client.evalsha(renew, 1, key, holder, setup.lease));
      await work();
      if (stop) stop();
      if (!(await client.evalsha(release, 1, key, holder))) throw new Error('lost');
    },
  };
};
