import { sleep } from '../../test/support';
import { LEASE, seconds, type Stage } from './stage';

const COLUMNS = 60;
const ROWS = 3;
const BARS = ' ▁▂▃▄▅▆▇█';

/** Reads the export lock's TTL from Redis at even steps over `duration`. */
export function sampleTtl({ exportTtl }: Stage, duration: number): Promise<number[]> {
  const at = (column: number) => sleep((column * duration) / COLUMNS).then(exportTtl);
  return Promise.all(Array.from({ length: COLUMNS }, (_, column) => at(column)));
}

export function plotTtl(samples: number[], duration: number): void {
  const steps = BARS.length - 1;
  const line = (label: string, text: string) => console.log(`${label.padStart(15)} ${text}`.trimEnd());
  for (let row = ROWS - 1; row >= 0; row--) {
    const bar = (ttl: number) =>
      Math.min(steps, Math.max(0, Math.ceil(((ttl / LEASE) * ROWS - row) * steps)));
    line(
      row === ROWS - 1 ? `TTL ${seconds(LEASE)}` : '',
      `│${samples.map((ttl) => BARS[bar(ttl)]).join('')}`,
    );
  }
  line('0', `└${'─'.repeat(COLUMNS)} ${seconds(duration)}`);
}
