import { Redis } from 'ioredis';

export type Resource = ReturnType<typeof openResource>;

/** Reads a counter, or with a value sets it. Gives nil for a token below one that it has seen. */
const FENCED = `
  if tonumber(ARGV[1]) < tonumber(redis.call('HGET', KEYS[1], 'token') or 0) then return nil end
  redis.call('HSET', KEYS[1], 'token', ARGV[1])
  if ARGV[2] then redis.call('HSET', KEYS[1], 'value', ARGV[2]) end
  return tonumber(redis.call('HGET', KEYS[1], 'value') or 0)`;

/** What the locks guard, and a queue for tickets: a server of its own, which no fault touches. */
export function openResource(url: string) {
  const redis = new Redis(url, { scripts: { fenced: { lua: FENCED, numberOfKeys: 1 } } });
  return {
    access: (key: string, token: number, ...value: number[]): Promise<number | null> =>
      (redis as any).fenced(key, token, ...value),
    /** Twice, as a queue that delivers at least once may. */
    send: (message: object) => redis.rpush('tickets', JSON.stringify(message), JSON.stringify(message)),
    receive: async () => JSON.parse((await redis.lpop('tickets')) ?? 'null'),
    close: () => redis.disconnect(),
  };
}
