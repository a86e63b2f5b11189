import type { check } from './checker';
import type { Violation } from './checker/holds';
import type { Call, History } from './history';

export type Figures = ReturnType<typeof figuresOf>;

export function figuresOf(
  { calls, faults }: History,
  { excused, slowestResumption }: ReturnType<typeof check>,
) {
  const count = (test: (call: Call) => unknown) => calls.filter(test).length;
  const overlaps = excused.filter(({ rule }) => rule === 'exclusion');
  return {
    faults: faults.length,
    grants: count(({ start }) => start !== undefined),
    'renewed locks lost': count(
      ({ outcome, options }) => !options.lease && /^(expired|taken)$/.test(outcome!),
    ),
    'fenced off': count(({ refused }) => refused),
    'overlaps after data loss': overlaps.length,
    'of those, unreported': overlaps.filter(({ calls }) =>
      calls.every(({ outcome }) => outcome === 'success'),
    ).length,
    'slowest resumption (ms)': Math.round(slowestResumption),
  };
}

export function totalOf(all: Figures[]) {
  const total = (name: string) => {
    const values: number[] = all.map((figures) => figures[name]);
    return name.startsWith('slowest') ? Math.max(...values) : values.reduce((a, b) => a + b);
  };
  return Object.fromEntries(Object.keys(all[0]).map((name) => [name, total(name)])) as Figures;
}

export function describeFigures(figures: Figures) {
  return Object.entries(figures)
    .map(([name, value]) => `${name}: ${value.toLocaleString('en')}`)
    .join('; ');
}

/** Each broken rule, with its first `examples`. */
export function describeViolations(violations: Violation[], examples: number) {
  return [...new Set(violations.map(({ rule }) => rule))].flatMap((rule) => {
    const all = violations.filter((violation) => violation.rule === rule);
    const shown = all
      .slice(0, examples)
      .flatMap(({ message, calls }) => [
        `  ${message}`,
        ...calls.map((call) => `    ${JSON.stringify(call)}`),
      ]);
    return [`${rule}: broken ${all.length} times`, ...shown];
  });
}
