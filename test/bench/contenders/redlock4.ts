import Redlock from 'redlock';
import { connect, type Open, RETRY_MS } from './contender';

export const open: Open = async (setup, variants) => {
  const clients = (await connect(setup, variants)) as unknown as Redlock.CompatibleRedisClient[];
  const redlock = new Redlock(clients, { retryCount: -1, retryDelay: RETRY_MS, retryJitter: 0 });
  return {
    async run(keys, work) {
      const lock = await redlock.lock(keys, setup.lease);
      try {
        return await work();
      } finally {
        await lock.unlock();
      }
    },
  };
};
