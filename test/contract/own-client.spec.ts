import { Cluster, Redis } from 'ioredis';
import { onCleanup, startCluster, startRedis, startTls, type RedisServer } from '../support';
import { describeContract, onRedis, type Deployment } from './contract';

const awkward = {
  keyPrefix: 'app:',
  lazyConnect: true,
  enableOfflineQueue: false,
  enableAutoPipelining: true,
};

/** The library must leave the client as it found it. */
function through(client: Redis | Cluster, servers: RedisServer[]): Deployment {
  onCleanup(() => client.disconnect());
  const state = () => [client.status, JSON.stringify(client.options), client.eventNames()];
  const before = state();
  const verify = () => expect(state()).toEqual(before);
  return { ...onRedis({ redis: client }, servers, 'app:lock:'), verify };
}

describeContract(
  "the application's client: RESP2, lazy, prefixed, pipelining, with numbers as text",
  async () => {
    const redis = await startRedis();
    return through(new Redis(redis.url, { ...awkward, protocol: 2, stringNumbers: true }), [redis]);
  },
);

describeContract("the application's client: RESP3, connected, impatient and subscribed", async () => {
  const redis = await startRedis();
  const impatient = { maxRetriesPerRequest: 0, retryStrategy: () => null, reconnectOnError: () => true };
  const client = new Redis(redis.url, { keyPrefix: 'app:', protocol: 3, ...impatient });
  await client.subscribe('news');
  return through(client, [redis]);
});

describeContract("the application's Cluster, which reads from replicas", async () => {
  const { nodes, servers } = await startCluster({ replicas: 1 });
  const options = { ...awkward, scaleReads: 'slave', redisOptions: { stringNumbers: true } } as const;
  return through(new Cluster(nodes, options), servers);
});

describeContract('a TLS callback, with watchdog.clientFile', async () => {
  const redis = await startTls();
  process.env.CONTRACT_REDIS = JSON.stringify(redis.options.redis);
  const clientFile = require.resolve('./make-client.js');
  const client = jest.requireActual<() => Redis>(clientFile)();
  return onRedis({ redis: client, watchdog: { clientFile } }, [redis]);
});
