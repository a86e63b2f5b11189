import { applyDecorators, Controller, Get, Param } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { HOST, type Locker } from '../contenders/contender';

/** Serves one route on Express, and gives its URL. */
export async function serve({ route, run }: Locker) {
  const reply = async (id: string) => ({ id });

  @Controller()
  class Orders {
    @Get('orders/:id')
    @applyDecorators(...(route?.decorators ?? []))
    async pay(@Param('id') id: string) {
      if (!route) await run(`order:${id}`, () => reply(id));
      return reply(id);
    }
  }

  const app = await NestFactory.create(
    { module: class Shop {}, imports: route?.imports, controllers: [Orders] },
    { logger: ['error'] },
  );
  await app.listen(0, HOST);
  return app.getUrl();
}
