import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { RedisLockModuleOptions } from 'nestjs-redis-lock';
import { onCleanup, sleep, type RedisServer } from '../../support';
import { localRedis } from '../../support/redis/find-redis';
import { launchBinary, type Launched } from '../../support/redis/launch';
import { now, type DataLoss } from '../history';
import { during, someTime, TIME_OUT, type Card, type Deck } from './schedule';

export interface Address {
  host: string;
  port: number;
}

/** How one worker reaches a server. */
export type Route = (server: Address) => Address;

export interface Deployment {
  /** All that a worker may connect to, and those of them that keep locks. */
  servers: Address[];
  stores: RedisServer[];
  options(route: Route): RedisLockModuleOptions;
  decks: Deck[];
}

export interface Site {
  /** For the servers' files. */
  folder: string;
  dataLosses: DataLoss[];
}

export type Machine = ReturnType<typeof machineOf>;

/** Lets a server come back from a crash with its files, and with other arguments. */
export function machineOf(server: RedisServer, { folder }: Site) {
  const disk = join(folder, `redis-${server.port}`);
  let running: Launched | undefined;
  const kill = () => Promise.all([server.kill(), running?.kill()]);
  const erase = () => (rmSync(disk, { recursive: true, force: true, maxRetries: 5 }), mkdirSync(disk));
  erase();
  onCleanup(async () => (await kill(), rmSync(disk, { recursive: true, maxRetries: 5 })));
  return {
    server,
    disk,
    kill,
    erase,
    async start(args: string[]) {
      running = await launchBinary(localRedis(), '', [
        '--port',
        `${server.port}`,
        '--save',
        '',
        '--dir',
        disk,
        ...args,
      ]);
    },
    pause: () => (running ? running.signal('SIGSTOP') : server.pause()),
    resume: () => (running ? running.signal('SIGCONT') : server.resume()),
  };
}

export function hang(choose: (random: Parameters<Card['play']>[0]) => Machine | Promise<Machine>): Card {
  return {
    name: 'hang Redis',
    recovery: TIME_OUT,
    async play(random) {
      const { pause, resume } = await choose(random);
      await during(someTime(random), pause, resume);
    },
  };
}

export function natMapOf(servers: Address[], route: Route) {
  return Object.fromEntries(servers.map((server) => [`${server.host}:${server.port}`, route(server)]));
}

/** The token that Redis would draw now. */
function tokenNow() {
  return Date.now() * 1000;
}

/** Call it when the server that had the writes is gone, and before another takes its place. */
export async function noteDataLoss({ dataLosses }: Site) {
  const at = now();
  // A counter may run a millisecond ahead of the clock.
  await sleep(5);
  const droppedBelow = tokenNow();
  dataLosses.push({ at, droppedBelow });
}
