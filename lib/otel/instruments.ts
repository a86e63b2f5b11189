import type { Meter } from '@opentelemetry/api';

/** In seconds. The SDK's own buckets are meant for milliseconds. */
const ROUND_TRIPS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5];
const WAITS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

export type Instruments = ReturnType<typeof createInstruments>;

export function createInstruments(meter: Meter) {
  const counter = (name: string, description: string) => meter.createCounter(name, { description });
  const level = (name: string, description: string) => meter.createUpDownCounter(name, { description });
  const seconds = (name: string, explicitBucketBoundaries: number[], description: string) =>
    meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries } });
  return {
    acquisitions: counter('lock.acquisitions', 'Calls that asked for a lock, by outcome'),
    losses: counter('lock.losses', 'Holds that ended before their work, by reason'),
    longHolds: counter('lock.long_holds', 'Holds that lasted longer than warnAfter'),
    renewals: counter('lock.renewals', 'Renewals, by outcome'),
    held: level('lock.held', 'Locks that this process holds'),
    waiters: level('lock.waiters', 'Calls of this process that wait for a lock'),
    wait: seconds('lock.wait.duration', WAITS, 'From the call to its outcome'),
    hold: seconds('lock.hold.duration', WAITS, 'From the grant to the release or the loss'),
    release: seconds('lock.release.duration', ROUND_TRIPS, 'How long a release took'),
    script: seconds('lock.script.duration', ROUND_TRIPS, 'The round trip of a script, renewals apart'),
    renewal: seconds('lock.renewal.duration', ROUND_TRIPS, 'The round trip of a renewal'),
    lateness: seconds('lock.watchdog.lateness', WAITS, 'How long after it was due a renewal was sent'),
    missedRounds: meter.createObservableCounter('lock.watchdog.missed_rounds', {
      description: 'Rounds that the watchdog skipped because it got no CPU',
    }),
    up: meter.createObservableGauge('lock.watchdog.up', { description: '1 while the watchdog is running' }),
  };
}
