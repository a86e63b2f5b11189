import { Injectable } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { MurLock, MurLockModule } from 'murlock';
import { type Keys, nodesOf, type Open, RETRY_MS, type Work } from './contender';

export const open: Open = async (setup) => {
  const imports = [
    MurLockModule.forRoot({
      redisOptions: { socket: nodesOf(setup)[0] },
      // Only the blocking mode retries at a steady pace.
      blocking: true,
      wait: RETRY_MS,
      maxAttempts: 1,
      // 'none' logs everything.
      logLevel: 'error',
      lockKeyPrefix: 'custom',
    }),
  ];

  @Injectable()
  class Guarded {
    @MurLock(setup.lease, 'keys')
    run(keys: Keys, work: Work) {
      return work();
    }
  }

  const app = await NestFactory.createApplicationContext(
    { module: class Bench {}, imports, providers: [Guarded] },
    { logger: false },
  );
  const guarded = app.get(Guarded);
  return {
    run: (keys, work) => guarded.run(keys, work),
    route: { imports, decorators: [MurLock(setup.lease, 'order', 'id') as MethodDecorator] },
  };
};
