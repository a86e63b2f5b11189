import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { LockTelemetryModule } from 'nestjs-redis-lock/otel';
import { LockHealthIndicator } from 'nestjs-redis-lock/terminus';
import { HealthController } from './health.controller';
import { LocksController } from './locks.controller';
import { MetricsController } from './metrics.controller';

@Module({
  imports: [TerminusModule, LockTelemetryModule],
  controllers: [HealthController, MetricsController, LocksController],
  providers: [LockHealthIndicator],
})
export class OperationsModule {}
