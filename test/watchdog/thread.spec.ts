import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LockWatchdog } from 'nestjs-redis-lock';
import { boot, LEASE, neverDuring, newKey, range, renewalOn, startPeer } from '../engine/fleet';
import { onCleanup, startRedis, waitFor, type RedisServer } from '../support';

let redis: RedisServer;
let key: string;
beforeAll(async () => (redis = await startRedis()));
beforeEach(() => (key = newKey()));

const clientFile = require.resolve('./client.fixture.js');
const isGone = async () => !(await redis.admin.exists(`lock:${key}`));

/** Gives a function that tells client.fixture.js what to do from now on. */
function steerClientFile() {
  const folder = mkdtempSync(join(tmpdir(), 'redis-lock-client-'));
  onCleanup(() => rmSync(folder, { recursive: true }));
  const file = (process.env.LOCK_TEST_CLIENT = join(folder, 'client.json'));
  return (orders: object | null) => writeFileSync(file, JSON.stringify(orders));
}

describe('the watchdog', () => {
  it.each([true, false])(
    'renews thousands of locks with keys of any length, with thread: %p',
    async (thread) => {
      const app = await boot({ ...redis.options, watchdog: { thread, timeout: 2400 } });
      const watchdog = app.get(LockWatchdog);
      const keys = range(2500).map((index) =>
        `${key}:${index}:😀`.padEnd(index % 50 ? 0 : index % 1000, 'x'),
      );
      const held = await Promise.all(keys.map((each) => app.locks.acquire(each)));
      await waitFor(() => watchdog.stats().renewals >= keys.length);
      expect(watchdog.stats().watched).toBe(keys.length);
      expect(await Promise.all(held.map((lock) => lock.release()))).not.toContain(false);
      expect(watchdog.stats().watched).toBe(0);
    },
  );

  it('restarts a thread that dies, with one warning, and renews the locks of the old one', async () => {
    const peer = await startPeer({ ...redis.options, watchdog: { timeout: 4500 } });
    await peer.call.acquire(key);
    for (const _ of range(2)) {
      await peer.call.killThread();
      await renewalOn(redis, key);
    }
    expect(await peer.call.release(key)).toBe(true);
    expect(await peer.call.warnings()).toEqual([expect.stringContaining('being restarted')]);
  });

  it('reports the loss while no thread will start, and recovers when one does', async () => {
    const steer = steerClientFile();
    steer({ url: redis.url });
    const peer = await startPeer({ ...redis.options, watchdog: { clientFile } });
    await peer.call.acquire(key);
    steer(null);
    await peer.call.killThread();
    await waitFor(isGone);
    expect(await peer.call.isHeld(key)).toBe(false);
    steer({ url: redis.url });
    await waitFor(async () => (await peer.call.getsIn(key)) && peer.call.block(key, LEASE));
  });

  it('takes no notice of a wall clock that jumps by a day, on either thread', async () => {
    const day = 86_400_000;
    steerClientFile()({ url: redis.url, clockJump: day });
    const peer = await startPeer({ ...redis.options, watchdog: { clientFile } });
    await peer.call.acquire(key, { maxHold: '1h' });
    for (const shift of [day, -day]) {
      await peer.call.shiftClock(shift);
      await neverDuring(LEASE, isGone);
    }
    expect(await peer.call.release(key)).toBe(true);
    expect(await peer.call.warnings()).toEqual([]);
  });
});

describe('a setting that cannot cross threads', () => {
  const callback = () => undefined;
  const tls = () => ({ host: redis.host, port: redis.port, tls: { checkServerIdentity: callback } });
  const cluster = () => ({
    cluster: [{ host: redis.host, port: redis.port }],
    options: { dnsLookup: callback },
  });

  it.each([
    ['tls.checkServerIdentity', tls],
    ['dnsLookup', cluster],
  ])('fails the boot by the name %s, and points to clientFile', async (name, source) => {
    await expect(boot({ redis: source() })).rejects.toThrow(new RegExp(`${name}.*clientFile`));
  });

  it('needs no clientFile if it is about retrying, or if there is no thread', async () => {
    const { host, port } = redis;
    for (const options of [
      { redis: { host, port, retryStrategy: () => 1, reconnectOnError: () => true } },
      { redis: { host, port, natMap: () => null }, watchdog: { thread: false } },
    ]) {
      expect(await (await boot(options)).locks.withLock(key, () => 'ran')).toBe('ran');
    }
  });

  it('fails the boot when clientFile throws', async () => {
    steerClientFile()(null);
    await expect(startPeer({ ...redis.options, watchdog: { clientFile } })).rejects.toThrow(
      /did not start.*url/,
    );
  });
});
