import { startRedis, startTls } from '../support';
import { describeContract, onRedis } from './contract';
import { documentedRights, expectNothingRefused } from './least-rights';

describeContract('a single server', async () => {
  const redis = await startRedis();
  return onRedis(redis.options, [redis]);
});

describeContract(
  'renewal on the main thread',
  async () => {
    const redis = await startRedis();
    await redis.admin.select(3);
    return onRedis({ redis: `${redis.url}/3`, keyPrefix: '', watchdog: { thread: false } }, [redis], '');
  },
  { noThread: true },
);

describeContract('TLS, as a user with the least rights', async () => {
  const redis = await startTls({ rights: documentedRights().everywhere });
  return { ...onRedis(redis.options, [redis]), verify: () => expectNothingRefused([redis]) };
});
