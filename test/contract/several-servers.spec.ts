import { startCluster, startClusteredServer, startQuorum, startSentinel } from '../support';
import { describeContract, onRedis } from './contract';
import { addClusterUser, expectNothingRefused } from './least-rights';

describeContract('a primary with replicas under Sentinel', async () => {
  const { options, servers } = await startSentinel({ replicas: 2 });
  return onRedis(options, servers);
});

describeContract('a Cluster of three primaries, as a user with the least rights', async () => {
  const { nodes, servers } = await startCluster();
  const redis = { cluster: nodes, options: { redisOptions: await addClusterUser(servers) } };
  return { ...onRedis({ redis }, servers), verify: () => expectNothingRefused(servers) };
});

describeContract('a clustered server behind one address', async () => {
  const redis = await startClusteredServer();
  return onRedis(redis.options, [redis]);
});

describeContract(
  'a quorum of three servers',
  async () => {
    const { options, servers } = await startQuorum();
    return onRedis(options, servers);
  },
  { quorum: true },
);
