import { later } from '../../runtime/detach.js';
import { StoreError, type Done } from '../lock-store.js';

/** Once a majority has answered without agreeing, the rest get this long. */
const GRACE = 25;

export interface Tally<T> {
  /** By member; `undefined` for one that has not answered. */
  readonly results: (T | StoreError | undefined)[];
  readonly yes: number;
  readonly no: number;
  /** Set when too few members could answer at all. */
  readonly error: StoreError | undefined;
}

export interface Question<M, T> {
  ask(member: M, done: Done<T>): void;
  /** `undefined` for an answer that is neither. */
  vote(result: T): boolean | undefined;
  /** Waits for a slow member whose vote would decide. */
  readonly patient?: boolean;
}

export function majorityOf(members: readonly unknown[]): number {
  return (members.length >> 1) + 1;
}

/** Asks all members at once and reports as soon as the outcome is clear, so a hung minority costs no time. */
export function ballot<M, T>(
  members: readonly M[],
  question: Question<M, T>,
  report: (tally: Tally<T>) => void,
): void {
  const majority = majorityOf(members);
  const results = new Array<T | StoreError | undefined>(members.length).fill(undefined);
  let [yes, no, answered, failed] = [0, 0, 0, 0];
  let reported = false;
  let grace: NodeJS.Timeout | undefined;

  const close = (error?: StoreError) => {
    if (reported) return;
    reported = true;
    clearTimeout(grace);
    report({ results, yes, no, error });
  };

  members.forEach((member, index) =>
    question.ask(member, (result) => {
      if (reported) return;
      results[index] = result;
      if (result instanceof StoreError) {
        if (++failed > members.length - majority) return close(result);
      } else {
        const vote = question.vote(result);
        answered++;
        if (vote) yes++;
        else if (vote === false) no++;
      }
      if (yes >= majority || answered + failed === members.length) close();
      else if (question.patient && no <= members.length - majority) return;
      else if (answered >= majority) grace ??= later(GRACE, () => setImmediate(close));
    }),
  );
}
