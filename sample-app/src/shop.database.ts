import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { Redis } from 'ioredis';

// KEYS: the record. ARGV: the value, the writer's fencing token. Returns 1 if written, 0 if refused.
const FENCED_WRITE = `
  if tonumber(ARGV[2]) < tonumber(redis.call('HGET', KEYS[1], 'token') or 0) then return 0 end
  redis.call('HSET', KEYS[1], 'value', ARGV[1], 'token', ARGV[2])
  return 1`;

/** The shop's records. Reads and writes are separate steps, as with most databases, so they can race. */
@Injectable()
export class ShopDatabase implements OnApplicationShutdown {
  private readonly redis = new Redis(process.env.REDIS_URL!, { keyPrefix: 'shop:data:' });

  async read<T>(name: string): Promise<T | undefined> {
    const json = await this.redis.hget(name, 'value');
    return json === null ? undefined : (JSON.parse(json) as T);
  }

  async write(name: string, value: unknown): Promise<void> {
    await this.redis.hset(name, 'value', JSON.stringify(value));
  }

  /** Refuses a holder that lost its lock, once a later holder has written. */
  async writeFenced(name: string, value: unknown, fencingToken: number): Promise<boolean> {
    return (await this.redis.eval(FENCED_WRITE, 1, name, JSON.stringify(value), fencingToken)) === 1;
  }

  /** Adds to a log that keeps its last entries. */
  async append(name: string, entry: unknown, kept: number): Promise<void> {
    await this.redis.rpush(name, JSON.stringify(entry));
    await this.redis.ltrim(name, -kept, -1);
  }

  async entries<T>(name: string): Promise<T[]> {
    return (await this.redis.lrange(name, 0, -1)).map((json) => JSON.parse(json) as T);
  }

  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}
