import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/**
 * Resolves to the first truthy value of `condition`, which may throw until then.
 * For an assertion, end with a value: `waitFor(() => (expect(a).toBe(b), true))`.
 */
export async function waitFor<T>(condition: () => T | Promise<T>, { timeout = 20_000, interval = 10 } = {}) {
  const failure = new Error(`Still not true after ${timeout} ms: ${condition}`);
  const deadline = performance.now() + timeout;
  do {
    try {
      const value = await condition();
      if (value) return value as NonNullable<T>;
    } catch (error) {
      failure.cause = error;
    }
    await sleep(interval);
  } while (performance.now() < deadline);
  throw failure;
}

/** A promise that the test settles: work does `await door.opened`, and the test `door.open()`. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  let fail!: (error: unknown) => void;
  const opened = new Promise<T>((resolve, reject) => {
    open = resolve;
    fail = reject;
  });
  return { opened, open, fail };
}

/** Resolves to the signal's reason, also if it has aborted already. */
export function aborted(signal: AbortSignal) {
  return new Promise<any>((resolve) => {
    if (signal.aborted) resolve(signal.reason);
    else signal.addEventListener('abort', () => resolve(signal.reason), { once: true });
  });
}

/** Blocks the event loop as synchronous work would, but leaves the CPU to other tests. */
export function blockEventLoop(ms: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}
