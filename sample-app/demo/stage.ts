import type { Instance } from './shop';

/** The demo's lease. It is short so that nobody has to watch for minutes; the default is 30 s. */
export const LEASE = 1200;

/** What a scene works with. */
export interface Stage {
  a: Instance;
  b: Instance;
  startedAt: number;
  /** Milliseconds until Redis frees the export's lock; 0 if nobody holds it. */
  exportTtl(): Promise<number>;
}

/** Prints a measured fact. One that is not as promised fails the demo. */
export function claim(holds: boolean, fact: string): void {
  console.log(`   ${holds ? 'ok    ' : 'FAILED'} ${fact}`);
  if (!holds) process.exitCode = 1;
}

export function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}
