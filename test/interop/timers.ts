const { setTimeout } = globalThis;
let overdue: (() => void)[] | undefined;

// Jest gives each test file its own globals, so this ends with the file.
globalThis.setTimeout = ((task, delay, ...args) => {
  const run = () => task(...args);
  return setTimeout(() => (overdue ? overdue.push(run) : run()), delay);
}) as typeof setTimeout;

/** Holds back every `setTimeout`, so that only a message can move a waiter. `sleep` and `waitFor` go on. */
export async function withTimersStopped(work: () => Promise<void>) {
  const held: typeof overdue = (overdue = []);
  try {
    await work();
  } finally {
    overdue = undefined;
    for (const run of held) run();
  }
}
