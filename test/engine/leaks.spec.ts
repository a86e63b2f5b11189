import { startProcess, startProxy, startRedis, waitFor } from '../support';
import { keysIn } from './fleet';
import type leaks from './leaks.fixture';

const start = (options) => startProcess<typeof leaks>(require.resolve('./leaks.fixture'), options);
/** Enough for a leak of 20 bytes a lock to show. */
const LOCKS = Number(process.env.LOCKS ?? 50_000);

describe('what is left behind', () => {
  it('is nothing but a counter, after many locks of all kinds, some cancelled while being granted', async () => {
    const redis = await startRedis();
    const app = await start({ ...redis.options, watchdog: { timeout: '5m' } });
    const churn = async (count: number) => {
      await app.call.churn(count);
      await waitFor(async () => (await keysIn(redis)).join() === 'lock:\xfft');
      return app.call.weigh();
    };
    const before = await churn(10_000);
    const after = await churn(LOCKS);
    expect(after.counts).toEqual({ handles: before.counts.handles, listeners: 0, held: 0, watched: 0 });
    expect(after.bytes - before.bytes).toBeLessThan(1_000_000);
    expect(app.output()).toBe('');
  });

  it("is never a caller's async context, in timers, sockets or leaders", async () => {
    const proxy = await startProxy(await startRedis());
    const app = await start(proxy.options);
    await app.call.leaveLocksBehind('first');
    proxy.cut();
    await app.call.leaveLocksBehind('after a reconnect');
    expect(await app.call.contextOfLoss()).toEqual([undefined]);
    expect(await app.call.contextsKept()).not.toContain(true);
  });
});
