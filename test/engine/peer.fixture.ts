import type { Worker } from 'node:worker_threads';
import { Redis } from 'ioredis';
import type { Lock, LockOptions, RedisLockModuleOptions } from 'nestjs-redis-lock';
import { blockEventLoop, report, sleep } from '../support';
import { createApp } from '../support/app';

/** Another instance of the application. */
export default async function peer(options: RedisLockModuleOptions) {
  const threads: Worker[] = [];
  process.on('worker', (thread) => threads.push(thread));
  const { locks, logs } = await createApp(options);
  const held = new Map<string, Lock>();
  const realNow = Date.now;
  let client: Redis | undefined;
  const data = () => (client ??= new Redis(options.redis as string));

  return {
    async acquire(key: string, terms?: LockOptions) {
      held.set(key, await locks.acquire(key, terms));
      return held.get(key)!.fencingToken;
    },
    release: (key: string) => held.get(key)!.release(),
    isHeld: (key: string) => held.get(key)!.isHeld,
    getsIn: (key: string, terms?: LockOptions) =>
      locks.withLock(key, () => true, { ...terms, onBusy: 'skip' }),
    warnings: () => logs.warn,
    killThread: () => threads.at(-1)!.terminate(),
    shiftClock: (ms: number) => void (Date.now = () => realNow() + ms),

    /** Reports the key, blocks from the work's first statement, and gives `isHeld`. */
    block: (key: string, ms: number, terms?: LockOptions) =>
      locks.withLock(key, (lock) => (report(key), blockEventLoop(ms), lock.isHeld), terms),

    /** Blocks between sending a claim and reading its reply. Gives the token that the work got. */
    blockWhileGranted(key: string, ms: number) {
      setImmediate(blockEventLoop, ms);
      return locks.withLock(key, (lock) => lock.fencingToken);
    },

    /** Adds `name` to the list `order:<key>` under the lock. */
    signIn: (key: string, name: string, terms?: LockOptions) =>
      locks.withLock(key, () => data().rpush(`order:${key}`, name), terms),

    /** Counts up `count:<first key in order>` unsafely, but for the lock. Gives each count with its token. */
    async hammer(keys: string[], callers: number, rounds: number, terms?: LockOptions) {
      const counter = `count:${keys.toSorted()[0]}`;
      const seen: [count: number, token: number][] = [];
      const step = async ({ fencingToken }: Lock) => {
        const count = Number(await data().get(counter));
        await data().set(counter, count + 1);
        seen.push([count, fencingToken]);
      };
      const caller = async () => {
        for (let round = 0; round < rounds; round++)
          await locks.withLock(keys, step, { wait: '40s', ...terms });
      };
      await Promise.all(Array.from({ length: callers }, caller));
      return seen;
    },

    /** Passes the lock along its own waiters, and hangs in the middle of a turn. Reports that hold's token. */
    async hangMidTurn(key: string, ms: number) {
      let [last, streak] = [0, 0];
      const work = ({ fencingToken }: Lock) => {
        [last, streak] = [fencingToken, fencingToken === last + 1 ? streak + 1 : 0];
        if (streak !== 5) return;
        report(fencingToken);
        blockEventLoop(ms);
      };
      for (;;) await Promise.all(Array.from({ length: 20 }, () => locks.withLock(key, work)));
    },

    /** A quick job at each of `ticks` on this process's wall clock. Gives the ticks that it ran. */
    async cron(key: string, ticks: number[], terms: LockOptions) {
      const ran: unknown[] = [];
      for (const tick of ticks) {
        await sleep(Math.max(tick - Date.now(), 0));
        await locks.withLock(key, () => ran.push(tick), terms);
      }
      return ran;
    },
  };
}
