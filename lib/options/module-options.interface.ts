import type { Cluster, ClusterNode, ClusterOptions, Redis, RedisOptions } from 'ioredis';
import type { Duration, LockOptions } from './lock-options.interface.js';

/** A URL, ioredis options (Sentinel too), Cluster nodes, or the application's own client. */
export type RedisSource =
  string | RedisOptions | { cluster: ClusterNode[]; options?: ClusterOptions } | Redis | Cluster;

export interface WatchdogOptions {
  /** The lease; renewed to its full length every third of it. At least 100 ms. Default: 30 s. */
  timeout?: Duration;
  /** Renewal stops once the event loop has been blocked this long. Default: 5 min. */
  maxStall?: Duration;
  /** `false` renews on the main thread, for hosts that have no worker threads. Default: `true`. */
  thread?: boolean | string;
  /** A module whose default export makes the thread's client, for settings that cannot cross threads. */
  clientFile?: string;
}

export interface RedisLockModuleOptions extends Pick<LockOptions, 'wait' | 'maxHold' | 'warnAfter' | 'fair'> {
  /** Default: localhost:6379. The library opens its own connections and leaves a given client alone. */
  redis?: RedisSource;
  /** Instead of `redis`: three or more independent servers, of which a lock needs a majority. */
  quorum?: RedisSource[];
  /** Put before every key in Redis, after the client's own prefix. Default: `'lock:'`. */
  keyPrefix?: string;
  watchdog?: WatchdogOptions;
  /** Replicas that must acknowledge a grant or renewal. Default: `'auto'`, one while the primary has any. */
  replicas?: number | string;
  /** The limit for one attempt against Redis. Default: 5 s. */
  redisTimeout?: Duration;
  /** How long shutdown waits for running holders. Default: 10 s. */
  shutdownTimeout?: Duration;
}

/** The module's options: checked, in milliseconds, with every default filled in. */
export interface Settings {
  /** One source, or three or more for a quorum. */
  readonly sources: readonly RedisSource[];
  readonly keyPrefix: string;
  readonly wait: number;
  readonly maxHold: number;
  readonly warnAfter: number;
  readonly fair: boolean;
  readonly watchdog: {
    readonly timeout: number;
    readonly maxStall: number;
    readonly thread: boolean;
    /** An absolute path. */
    readonly clientFile: string | undefined;
  };
  readonly replicas: number | 'auto';
  readonly redisTimeout: number;
  readonly shutdownTimeout: number;
}
