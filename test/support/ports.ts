import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { onCleanup } from './cleanup';

export const host = '127.0.0.1';

/** A Cluster node also listens this far above its port. */
const CLUSTER_BUS = 10_000;

/**
 * A free loopback port that stays ours until clean-up, even while nothing listens on it.
 * It lies below the range that the system hands out, and other test processes find its UDP twin bound.
 */
export async function reservePort() {
  for (let attempt = 1; ; attempt++) {
    const port = randomInt(12_000, 22_000);
    const twin = createSocket('udp4').unref();
    try {
      await once(twin.bind(port, host), 'listening');
      await assertFree(port);
      await assertFree(port + CLUSTER_BUS);
      onCleanup(() => twin.close());
      return port;
    } catch (error) {
      twin.close();
      if (attempt === 100) throw error;
    }
  }
}

async function assertFree(port: number) {
  const server = createServer().listen(port, host);
  await once(server, 'listening');
  await once(server.close(), 'close');
}
