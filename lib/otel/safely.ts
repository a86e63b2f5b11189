import { diag } from '@opentelemetry/api';

/** Samplers and processors are the application's code, and their faults must harm no lock. */
export function safely<T>(report: () => T): T | undefined {
  try {
    return report();
  } catch (error) {
    return void diag.error('LockTelemetryModule could not report', error);
  }
}
