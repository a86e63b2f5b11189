import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { CommandBus, CommandHandler, CqrsModule } from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { LockService, RedisLockModule, WithLock } from 'nestjs-redis-lock';
import { onCleanup, waitFor } from '../support';
import { useRedis } from './support';

const world = useRedis();

describe("with Nest's own packages", () => {
  it('takes text from @nestjs/config', async () => {
    const env = { HOST: world.redis.host, PORT: `${world.redis.port}`, LEASE: '7s', THREAD: 'TRUE' };
    const imports = [
      RedisLockModule.forRootAsync({
        imports: [ConfigModule.forRoot({ ignoreEnvFile: true, load: [() => ({ lock: env })] })],
        inject: [ConfigService],
        useFactory: (config: ConfigService) => ({
          redis: { host: config.get('lock.HOST'), port: config.get('lock.PORT') },
          watchdog: { timeout: config.get('lock.LEASE'), thread: config.get('lock.THREAD') },
          wait: config.get('lock.UNSET'),
        }),
      }),
    ];
    const module = await Test.createTestingModule({ imports }).compile();
    onCleanup(() => module.close());
    const ttl = await module.get(LockService).withLock('a', () => world.redis.admin.pttl('lock:a'));
    expect(ttl > 0 && ttl <= 7000).toBe(true);
  });

  it('runs a @Cron job once for a tick of several instances', async () => {
    const runs: string[] = [];
    const once = { onBusy: 'skip', minHold: '1m' } as const;
    class Jobs {
      @WithLock('above', once) @Cron('0 0 1 1 *', { disabled: true }) async above() {
        runs.push('above');
      }
      @Cron('0 0 1 1 *', { disabled: true }) @WithLock('below', once) async below() {
        runs.push('below');
      }
    }
    for (let instance = 0; instance < 2; instance++) {
      const { get, logs } = await world.boot({ imports: [ScheduleModule.forRoot()], providers: [Jobs] });
      for (const job of get(SchedulerRegistry).getCronJobs().values()) {
        job.waitForCompletion = true;
        await job.fireOnTick();
      }
      expect([runs, logs.error]).toEqual([['above', 'below'], []]);
    }
  });

  it('locks @OnEvent listeners', async () => {
    class Listeners {
      @WithLock('a:<id>') @OnEvent('paid') async above({ id }) {
        return world.isLocked(`a:${id}`);
      }
      @OnEvent('paid') @WithLock('b:<event.id>') async below(event) {
        return world.isLocked(`b:${event.id}`);
      }
    }
    const { get } = await world.boot({ imports: [EventEmitterModule.forRoot()], providers: [Listeners] });
    expect(await get(EventEmitter2).emitAsync('paid', { id: 1 })).toEqual([true, true]);
  });

  it('locks a CQRS handler', async () => {
    class Pay {
      constructor(readonly id: number) {}
    }
    @CommandHandler(Pay)
    class Handler {
      @WithLock('order:<command.id>') async execute(command: Pay) {
        return world.isLocked(`order:${command.id}`);
      }
    }
    const { get } = await world.boot({ imports: [CqrsModule.forRoot()], providers: [Handler] });
    expect(await get(CommandBus).execute(new Pay(1))).toBe(true);
  });

  it('lets the jobs of a concurrent BullMQ worker take turns', async () => {
    const steps: string[] = [];
    @Processor('orders', { concurrency: 3 })
    class Worker extends WorkerHost {
      @WithLock('order:<job.data.id>') async process(job) {
        steps.push('start');
        steps.push((await world.isLocked(`order:${job.data.id}`)) ? 'end' : 'unlocked');
      }
    }
    const connection = { host: world.redis.host, port: world.redis.port };
    const imports = [BullModule.forRoot({ connection }), BullModule.registerQueue({ name: 'orders' })];
    const { get } = await world.boot({ imports, providers: [Worker] });
    await get(getQueueToken('orders')).addBulk(Array(3).fill({ name: 'pay', data: { id: 1 } }));
    await waitFor(() => steps.length === 6);
    expect(steps.join()).toBe('start,end,start,end,start,end');
  });
});
