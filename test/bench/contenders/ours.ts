import { Injectable } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import type * as Library from '../../../lib/index';
import { type Keys, type Locker, nodesOf, type Open, type Work } from './contender';

// This folder is a package of its own, so the name resolves only from the repository's root.
const load = createRequire(resolve('package.json'));
const { LockService, RedisLockModule, WithLock } = load('nestjs-redis-lock') as typeof Library;

export const open: Open = async (setup, variants) => {
  const nodes = nodesOf(setup);
  const imports = [
    RedisLockModule.forRoot({
      ...(setup.topology === 'quorum'
        ? { quorum: nodes }
        : { redis: setup.topology === 'cluster' ? { cluster: nodes } : nodes[0] }),
      watchdog: { timeout: setup.lease },
    }),
  ];
  if (variants.includes('metrics')) {
    load('./test/bench/contenders/telemetry').startSdk({ spans: variants.includes('spans') });
    imports.push({ module: load('nestjs-redis-lock/otel').LockTelemetryModule });
  }
  const options = {
    ...(variants.includes('fair') && { fair: true }),
    ...(setup.permits && { permits: setup.permits }),
  };

  @Injectable()
  class Guarded {
    @WithLock('<keys>', options)
    run(keys: Keys, work: Work): Promise<unknown> {
      return work();
    }
  }

  const app = await NestFactory.createApplicationContext(
    { module: class Bench {}, imports, providers: [Guarded] },
    { logger: ['error', 'warn'] },
  );
  const guarded = app.get(Guarded);
  const locks = app.get(LockService);
  if (variants.includes('events')) locks.events$.subscribe(() => {});

  const styles: Record<string, Locker['run']> = {
    withLock: (keys, work) => locks.withLock(keys, work),
    nested: (keys, work) => guarded.run(keys, () => guarded.run(keys, work)),
    async acquire(keys, work) {
      const lock = await locks.acquire(keys);
      try {
        return await work();
      } finally {
        await lock.release();
      }
    },
  };
  return {
    run: styles[variants[0]] ?? ((keys, work) => guarded.run(keys, work)),
    renewEvery: setup.lease / 3,
    route: { imports, decorators: [WithLock('order:<id>')] },
  };
};
