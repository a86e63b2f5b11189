import { AsyncResource } from 'node:async_hooks';

/** The async context in which it was made. */
export class Scope extends AsyncResource {
  /** Without it, jest's --detectOpenHandles takes this for a handle that was left open. */
  hasRef(): boolean {
    return false;
  }
}

const root = new Scope('RedisLock');

/** Runs `task` in nobody's async context, so that our timers and sockets never keep or show a caller's. */
export function detached<T>(task: () => T): T {
  return root.runInAsyncScope(task);
}

/** A timer that carries no caller's context and does not keep the process alive. */
export function later(delay: number, task: () => void): NodeJS.Timeout {
  return detached(() => setTimeout(task, Math.min(delay, 2 ** 31 - 1)).unref());
}

/** Waits for `promise`, but no longer than `limit`. */
export async function within(limit: number, promise: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<void>((resolve) => (timer = later(Math.max(limit, 0), resolve).ref()));
  await Promise.race([promise, expiry]).finally(() => clearTimeout(timer));
}

/** For clean-up that a caller would like to see done, but that must not hold up its error. */
export function briefly(promise: Promise<unknown>, limit = Infinity): Promise<void> {
  return within(Math.min(limit, 100), promise);
}
