import { once } from 'node:events';
import { connect } from 'node:net';
import { Redis } from 'ioredis';
import { host, onCleanup, sleep, startProcess, startProxy, startRedis, waitFor } from '.';
import type owner from './owner.fixture';

const startOwner = () => startProcess<typeof owner>(require.resolve('./owner.fixture'), 'Hello');

function clientOf({ url }: { url: string }) {
  const client = new Redis(url, { retryStrategy: () => 10 }).on('error', () => {});
  onCleanup(() => client.disconnect());
  return client;
}

async function isListening(port: number) {
  const socket = connect(port, host);
  const [outcome] = await Promise.allSettled([once(socket, 'connect')]);
  socket.destroy();
  return outcome.status === 'fulfilled';
}

describe('a throwaway server', () => {
  it('restarts empty on the same port', async () => {
    const redis = await startRedis();
    await redis.admin.set('a', 1);
    await redis.restart();
    expect(await redis.admin.get('a')).toBeNull();
  });

  it('ends with the process that started it, even when frozen', async () => {
    const other = await startOwner();
    const port = await other.call.startFrozenRedis();
    expect(await isListening(port)).toBe(true);
    await other.kill();
    await waitFor(async () => !(await isListening(port)));
  });
});

describe('a fixture process', () => {
  it('passes on results, reports and errors, and can end by itself', async () => {
    const other = await startOwner();
    expect(await other.call.greet('you')).toBe('Hello, you');
    expect(other.reports).toEqual(['greeting']);
    await expect(other.call.fail()).rejects.toMatchObject({ name: 'RangeError', message: 'on purpose' });
    await other.unref();
    expect(await other.exited).toBe(0);
  });
});

describe('the proxy', () => {
  it('loses a reply after the command has run', async () => {
    const proxy = await startProxy(await startRedis());
    const lost = proxy.loseNextReply(/incr/i);
    expect(await clientOf(proxy).incr('resent')).toBe(2);
    await lost;
  });

  it('leaves a silenced connection dead, and sends new ones to a new target', async () => {
    const [first, second] = await Promise.all([startRedis(), startRedis()]);
    const proxy = await startProxy(first);
    const client = clientOf(proxy);
    await client.ping();
    proxy.silence();
    proxy.restore();
    const written = client.set('a', 1);
    expect(await Promise.race([written, sleep(100, 'silence')])).toBe('silence');

    proxy.retarget(second);
    proxy.cut();
    await written;
    expect([await first.admin.get('a'), await second.admin.get('a')]).toEqual([null, '1']);
  });
});
