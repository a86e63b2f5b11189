import { Redis, type RedisOptions } from 'ioredis';
import { onCleanup } from '../cleanup';
import { host, reservePort } from '../ports';
import { findRedis, localRedis } from './find-redis';
import { launchBinary, launchContainer, type Launched } from './launch';

export interface ServerOptions {
  /** Command-line arguments, such as `['--maxmemory', '1mb']`. */
  args?: string[];
  /** The text of its configuration file. */
  config?: string;
  /** What the admin client needs to get in, such as a password. */
  admin?: RedisOptions;
  /** Never in Docker: the server reads local files or talks to other servers. */
  local?: boolean;
}

export type RedisServer = Awaited<ReturnType<typeof startRedis>>;

/** Starts an empty, throwaway server on a free loopback port. */
export async function startRedis({ args = [], config = '', admin: login, local }: ServerOptions = {}) {
  const port = await reservePort();
  const url = `redis://${host}:${port}`;
  const patience = { retryStrategy: () => 20, maxRetriesPerRequest: 250, disconnectTimeout: 0 };
  const admin = new Redis({ host, port, lazyConnect: true, ...patience, ...login });
  admin.on('error', () => {}); // Tests take servers away on purpose; commands still reject.
  let running: Launched | undefined;

  async function start() {
    const source = local || config ? localRedis() : findRedis();
    const inMemory = args.includes('--sentinel') ? args : ['--save', '', ...args];
    running = await (source === 'docker'
      ? launchContainer(port, inMemory)
      : launchBinary(source, config, ['--port', `${port}`, ...inMemory]));
  }

  async function kill() {
    const killed = running?.kill();
    running = undefined;
    await killed;
  }

  async function stop() {
    if (admin.status !== 'end') admin.disconnect();
    await kill();
  }

  onCleanup(stop);
  await start();
  return {
    host,
    port,
    url,
    /** The module options that reach it. */
    options: { redis: url },
    /** A client for the test's own commands. */
    admin,
    /** Crashes the server. Its port stays reserved for `restart()`. */
    kill,
    /** Brings the server back empty, after crashing it if it runs. */
    restart: () => kill().then(start),
    /** Freezes the server: connections stay open and nothing answers. */
    pause: () => running?.signal('SIGSTOP'),
    resume: () => running?.signal('SIGCONT'),
    /** Ends the server and its admin client before clean-up would. */
    stop,
  };
}

/** Starts several servers side by side. */
export function startServers(count: number, options?: ServerOptions) {
  return Promise.all(Array.from({ length: count }, () => startRedis(options)));
}

/** Independent servers for the `quorum` option. */
export async function startQuorum(count = 3) {
  const servers = await startServers(count);
  return { servers, options: { quorum: servers.map((server) => server.url) } };
}
