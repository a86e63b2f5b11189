import { BullModule, Processor, WorkerHost } from '@nestjs/bullmq';
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { LockService, RedisLockModule, WithLock } from 'nestjs-redis-lock';
import { report } from '../support/process';
import { gate, sleep } from '../support/waiting';

/** Work that is in flight when the signal comes: `early` has its lock by then, `late` takes it afterwards. */
export default async function start(host: string, port: number) {
  const [signalled, draining] = [gate(), gate()];
  process.once('SIGTERM', () => signalled.open());

  @Injectable()
  class Work {
    constructor(readonly locks: LockService) {}

    beforeApplicationShutdown = () => draining.open();

    @WithLock('<name>')
    async early(name: string) {
      report('started');
      await signalled.opened;
      return this.finish(name);
    }

    async late(name: string) {
      report('started');
      await draining.opened;
      await sleep(100);
      return this.locks.withLock(name, () => this.finish(name));
    }

    private async finish(name: string) {
      await sleep(100);
      return this.locks.withLock(`${name}:next`, () => this.locks.isHeld(name));
    }
  }

  @Controller()
  class Requests {
    constructor(readonly work: Work) {}

    @Get('early') early() {
      return this.work.early('request');
    }
    @Get('late') late() {
      return this.work.late('late-request');
    }
  }

  @Processor('jobs', { concurrency: 2 })
  class Jobs extends WorkerHost {
    constructor(readonly work: Work) {
      super();
    }

    process({ name }) {
      return this.work[name](`${name}-job`);
    }
  }

  const connection = { host, port };
  @Module({
    imports: [
      BullModule.forRoot({ connection }),
      RedisLockModule.forRoot({ redis: connection }),
      BullModule.registerQueue({ name: 'jobs' }),
    ],
    controllers: [Requests],
    providers: [Work, Jobs],
  })
  class App {}

  const app = await NestFactory.create(App, { logger: ['warn', 'error'] });
  // Nest's own hook would end the process by force, and hide a handle that was left open.
  process.once('SIGTERM', () => void app.close());
  await app.listen(0, host);
  return { url: () => app.getUrl() };
}
