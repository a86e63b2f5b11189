import { LockError, LockUnavailableError } from '../errors.js';

export const OUTCOMES = ['acquired', 'busy', 'unavailable', 'cancelled', 'error'] as const;

/** How a wait ended. */
export type Outcome = (typeof OUTCOMES)[number];

/** Any error but ours is a signal's reason. Status 499 is ours for a client that has left. */
export function outcomeOfError(error: unknown): Outcome {
  if (error instanceof LockUnavailableError) return 'unavailable';
  return error instanceof LockError && error.status !== 499 ? 'error' : 'cancelled';
}

/** Keys are unbounded and may be personal data, so calls with no template share one name. */
export function templateName(template: string | undefined): string {
  return template ?? 'LockService';
}
