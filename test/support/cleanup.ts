const steps: (() => unknown)[] = [];

/**
 * Undoes something later, newest first: after the test that asked, or after the file for a `beforeAll`.
 * Every helper in this folder does so for what it starts, which rules out `test.concurrent`.
 */
export function onCleanup(step: () => unknown) {
  steps.push(step);
}

/** Gives a function that runs the steps added from now on. */
export function cleanupScope() {
  const older = steps.length;
  return async () => {
    const errors: unknown[] = [];
    for (const step of steps.splice(older).reverse()) {
      try {
        await step();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  };
}

/** Runs every step. Scripts call it before they end; under jest it runs by itself. */
export const cleanUp = cleanupScope();

/** Runs a script's `main` and cleans up after it. A failure is one line and exit code 1. */
export function runScript(main: () => Promise<unknown>) {
  void main()
    .catch((error: Error) => {
      console.error(error.message);
      process.exitCode = 1;
    })
    .finally(cleanUp);
}
