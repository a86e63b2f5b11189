import Redlock from 'redlock5';
import { connect, type Locker, type Open, RETRY_MS } from './contender';

export const open: Open = async (setup, variants) => {
  const { lease, renewEvery } = setup;
  // Retries are asked for per acquire: set here, they would repeat a failed release for ever.
  const redlock = new Redlock(await connect(setup, variants), {
    retryCount: 0,
    automaticExtensionThreshold: typeof renewEvery === 'number' ? lease - renewEvery : undefined,
  });
  const retries = { retryCount: -1, retryDelay: RETRY_MS, retryJitter: 0 };

  const renewed: Locker['run'] = (keys, work) => redlock.using([keys].flat(), lease, retries, work);
  // Quicker than `using`, and enough for work that ends within the lease.
  const fixed: Locker['run'] = async (keys, work) => {
    const lock = await redlock.acquire(typeof keys === 'string' ? [keys] : keys, lease, retries);
    try {
      return await work();
    } finally {
      await lock.release();
    }
  };
  return {
    run: renewEvery ? renewed : fixed,
    renewEvery: lease - redlock.settings.automaticExtensionThreshold,
  };
};
