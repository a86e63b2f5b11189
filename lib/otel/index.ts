export { LockTelemetryModule } from './lock-telemetry.module.js';
