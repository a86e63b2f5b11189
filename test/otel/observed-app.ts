import { Injectable } from '@nestjs/common';
import { WithLock, type RedisLockModuleOptions } from 'nestjs-redis-lock';
import { LockTelemetryModule } from 'nestjs-redis-lock/otel';
import { createApp } from '../support/app';

@Injectable()
export class Orders {
  @WithLock('order:<id>')
  async pay(id: string, work?: () => unknown) {
    return await work?.();
  }

  @WithLock((id: string) => `order:${id}`)
  async refund(_id: string) {}
}

export async function observedApp(options: RedisLockModuleOptions) {
  const app = await createApp(options, [Orders], { imports: [LockTelemetryModule] });
  return { ...app, orders: app.get(Orders) };
}
