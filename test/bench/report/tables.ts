import { median } from '../statistics';
import { format, type Metric, METRICS } from './metrics';
import { type Comparison, comparisons, type Results, type RowResult, valuesOf } from './results';

/** Markdown that also lines up in a terminal. */
function table(head: string[], lines: string[][]) {
  const widths = head.map((_, column) =>
    Math.max(...[head, ...lines].map((cells) => cells[column]?.length ?? 0)),
  );
  const print = (cells: string[]) =>
    `| ${widths.map((width, i) => (cells[i] ?? '').padEnd(width)).join(' | ')} |`;
  return [head, widths.map((width) => '-'.repeat(width)), ...lines].map(print).join('\n');
}

function withSpread(values: number[]) {
  const [low, high] = [format(Math.min(...values)), format(Math.max(...values))];
  return low === high ? low : `${format(median(values))} (${low}–${high})`;
}

export function rowTable({ outcomes }: RowResult) {
  const metrics = Object.keys(outcomes.find(({ rounds }) => rounds.length)?.rounds[0] ?? {}) as Metric[];
  return table(
    ['contender', ...(metrics.length ? metrics.map((metric) => METRICS[metric]) : ['result'])],
    outcomes.map((outcome) => [
      outcome.contender,
      ...(outcome.failure
        ? [`failed: ${outcome.failure}`]
        : metrics.map((metric) => withSpread(valuesOf(outcome, metric)))),
    ]),
  );
}

/** Rounded down, so that a ratio just short of its target never reads as meeting it. */
export const timesText = (ratio?: number) => (ratio ? `${Math.floor(ratio * 100 + 1e-9) / 100}x` : '');

function verdict({ ratio, must, aim }: Comparison) {
  if (must === undefined) return ratio < 1 ? '**behind**' : 'ahead';
  if (ratio < must) return '**missed**';
  return aim !== undefined && ratio >= aim ? 'aim met' : 'met';
}

export function summaryTable(results: Results) {
  return table(
    ['work', 'figure', 'best peer', 'our ratio', 'target', 'aim', 'result'],
    comparisons(results).map((line) => [
      line.title,
      METRICS[line.metric],
      line.peer,
      ...[line.ratio, line.must, line.aim].map(timesText),
      verdict(line),
    ]),
  );
}
