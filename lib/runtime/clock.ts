/** Milliseconds on the monotonic clock, which all threads of a process share. */
export function now(): number {
  const time = process.hrtime();
  return time[0] * 1e3 + time[1] / 1e6;
}

/**
 * Until when a lease may be trusted. It counts from before the request was sent, less 1% for clock
 * drift and a little more so that the loss signal's timer is early rather than late.
 */
export function deadlineOf(sentAt: number, lease: number): number {
  return sentAt + lease * 0.99 - Math.min(lease / 10, 50);
}
