// Uses the entry points that need an optional peer, and prints what they gave.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { trace } from '@opentelemetry/api';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { LockService, RedisLockModule } from 'nestjs-redis-lock';
import { LockTelemetryModule } from 'nestjs-redis-lock/otel';
import { LockHealthIndicator } from 'nestjs-redis-lock/terminus';

@Module({
  imports: [RedisLockModule.forRoot({ redis: process.env.REDIS_URL }), LockTelemetryModule, TerminusModule],
  providers: [LockHealthIndicator],
})
class AppModule {}

async function main() {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(
    new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
  );
  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  const check = () =>
    app.get(HealthCheckService).check([() => app.get(LockHealthIndicator).isHealthy('locks')]);

  await app.get(LockService).withLock('traced', async () => {});
  const open = (await check()).status;
  await app.close();
  const closed = await check().catch((error) => error.getResponse());
  console.log(
    JSON.stringify({ open, closed: Object.keys(closed.error), spans: exporter.getFinishedSpans().length }),
  );
}

void main();
