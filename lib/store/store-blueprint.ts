import type { RedisTarget } from './redis/redis-target.js';

/** @internal All it takes to reach the Redis store, as data. */
export interface StoreBlueprint {
  /** One, or the members of a quorum. */
  readonly targets: readonly RedisTarget[];
  readonly replicas: number | 'auto';
  readonly redisTimeout: number;
}
