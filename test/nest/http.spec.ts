import { Body, Catch, Controller, Get, HttpException, Injectable, Param, ParseIntPipe } from '@nestjs/common';
import { Post, Scope, Sse, UseFilters } from '@nestjs/common';
import { LockBusyError, LockService, LockUnavailableError, WithLock } from 'nestjs-redis-lock';
import { NEVER, Observable, startWith } from 'rxjs';
import { gate, waitFor } from '../support';
import { Around, useRedis } from './support';

const world = useRedis();
const work = jest.fn();

@Injectable()
class Stock {
  @WithLock('secret:<sku>', { wait: 0 })
  async take(sku?: string) {
    return sku;
  }
}

const answerTeapot = (error, host) => host.getArgByIndex(1).status(418).send({ key: error.key });

@Catch(LockBusyError)
class BusyFilter {
  catch = answerTeapot;
}

@Catch(HttpException)
class HttpFilter {
  catch = answerTeapot;
}

@Controller()
class Orders {
  constructor(
    readonly locks: LockService,
    readonly stock: Stock,
  ) {}

  @WithLock('secret:<id>', { wait: 0 })
  @Get('above/:id')
  async above(@Param('id', ParseIntPipe) orderId: number) {
    return [orderId, this.locks.current()!.key];
  }

  @Post('orders')
  @WithLock('secret:<dto.id>', { wait: '30s' })
  async below(@Body() dto) {
    return work(dto, this);
  }

  @Post('wrapped')
  @Around(async (run) => run())
  @WithLock('secret:<id>')
  async wrapped(@Body('id') order) {
    return order;
  }

  @Post('unguarded')
  unguarded(@Body() dto) {
    return work(dto, this);
  }

  @Post('own-filter')
  @UseFilters(BusyFilter)
  @WithLock('secret:7', { wait: 0 })
  async ownFilter() {}

  @Post('http-filter')
  @UseFilters(HttpFilter)
  @WithLock('secret:7', { wait: 0 })
  async httpFilter() {}

  @Sse('stream')
  @WithLock('secret:7')
  stream(): Observable<{ data: string }> {
    return NEVER.pipe(startWith({ data: 'first' }));
  }
}

@Controller({ path: 'scoped', scope: Scope.REQUEST })
class Scoped {
  @Post()
  @WithLock('secret:7', { wait: 0 })
  async run() {}
}

describe.each(['express', 'fastify'])('guarded handlers on %s', (platform) => {
  let app: Awaited<ReturnType<typeof world.serve>>;
  beforeAll(async () => {
    app = await world.serve(platform, { controllers: [Orders, Scoped], providers: [Stock] });
  });
  beforeEach(() => {
    work.mockReset();
    app.logs.error.length = 0;
  });

  it('lock the value that the pipes give', async () => {
    expect(await (await fetch(`${app.url}/above/007`)).json()).toEqual([7, 'secret:7']);
    expect(await world.isLocked('secret:7')).toBe(false);
  });

  it('answer 409 when busy, without the key and without an error in the log', async () => {
    await world.occupy('secret:7');
    const response = await fetch(`${app.url}/above/007`);
    expect([response.status, (await app.post('/scoped')).status]).toEqual([409, 409]);
    const message = 'The resource is locked by another operation';
    expect(await response.json()).toEqual({ statusCode: 409, error: 'LockBusyError', message });
    expect(app.logs.error).toEqual([]);
  });

  it.each([{}, { id: null }, { id: {} }, { id: 'x'.repeat(2000) }])(
    'answer 400 for bad body %#',
    async (body) => {
      for (const path of ['/orders', '/wrapped']) {
        expect(await app.post(path, body)).toEqual({
          status: 400,
          text: expect.not.stringContaining('secret'),
        });
      }
      expect(work).not.toHaveBeenCalled();
    },
  );

  it.each(['/orders', '/unguarded'])('give the status of an error from deeper down, on %s', async (path) => {
    await world.occupy('secret:busy');
    const unavailable = new LockUnavailableError('secret:1', new Error('redis://secret@host'));
    work
      .mockImplementationOnce((_, { stock }) => stock.take('busy'))
      .mockImplementationOnce((_, { stock }) => stock.take())
      .mockRejectedValueOnce(unavailable);
    for (const status of [409, 500, 503]) {
      expect(await app.post(path, { id: 1 })).toEqual({
        status,
        text: expect.not.stringContaining('secret'),
      });
    }
  });

  it.each(['/own-filter', '/http-filter'])('reach the exception filter of %s', async (path) => {
    await world.occupy('secret:7');
    expect(await app.post(path)).toEqual({ status: 418, text: '{"key":"secret:7"}' });
  });

  it('answer 500 when only the release finds the loss', async () => {
    work.mockImplementation(() => world.redis.admin.del('lock:secret:1'));
    expect(await app.post('/orders', { id: 1 })).toEqual({
      status: 500,
      text: expect.stringContaining('lost'),
    });
  });

  it('log a loss with its key, and an outage once', async () => {
    const outage = new LockUnavailableError('secret:1', new Error(`down for ${platform}`));
    work.mockImplementationOnce(() => world.redis.admin.del('lock:secret:1')).mockRejectedValue(outage);
    for (let request = 0; request < 3; request++) await app.post('/orders', { id: 1 });
    expect(app.logs.error).toEqual([
      expect.stringContaining('LockLostError for "secret:1"'),
      expect.stringContaining('down for'),
    ]);
  });

  it('stop waiting when the client leaves', async () => {
    const holder = await world.occupy('secret:1');
    const client = new AbortController();
    const request = app.post('/orders', { id: 1 }, client.signal).catch(() => 'left');
    await world.untilWaiters('secret:1', 1);
    client.abort();
    await world.untilWaiters('secret:1', 0);
    await holder.release();
    expect([await request, (await app.post('/orders', { id: 1 })).status]).toEqual(['left', 201]);
    expect(work).toHaveBeenCalledTimes(1);
    expect(app.logs.error).toEqual([]);
  });

  it('keep the lock when the client leaves after the work has started', async () => {
    const [door, client] = [gate(), new AbortController()];
    work.mockReturnValue(door.opened);
    const request = app.post('/orders', { id: 1 }, client.signal).catch(() => {});
    await waitFor(() => work.mock.calls.length);
    client.abort();
    await request;
    expect(await world.other.tryAcquire('secret:1', { wait: 100 })).toBeNull();
    door.open();
    await world.untilFree('secret:1');
  });

  it('let the handler call itself, and release the inner key on return', async () => {
    work.mockImplementation(async ({ id, depth = 0 }, orders) => {
      if (depth < 2) await orders.below({ id: id + depth, depth: depth + 1 });
      return depth > 0 || app.locks.held().map((lock) => lock.key);
    });
    expect(await app.post('/orders', { id: 1 })).toEqual({ status: 201, text: '["secret:1"]' });
  });

  it('let the handler hand its lock over', async () => {
    work.mockImplementation(() => app.locks.current()!.detach());
    const lock = await world.other.adopt((await app.post('/orders', { id: 1 })).text);
    expect(await lock.release()).toBe(true);
  });

  it('hold the lock of an event stream until the client leaves', async () => {
    const client = new AbortController();
    const response = await fetch(`${app.url}/stream`, { signal: client.signal });
    await response.body!.getReader().read();
    await waitFor(() => world.isLocked('secret:7'));
    client.abort();
    await world.untilFree('secret:7');
  });
});
