import { memoryApp } from './memory-app';

/** Never closes its application. */
export default async function idle() {
  const { store, locks } = await memoryApp();
  return {
    async start(obstacle: 'holder' | 'outage') {
      await locks.acquire('never released');
      if (obstacle === 'holder') store.occupy('key');
      else store.setAvailable(false);
      locks.acquire('key', { wait: 700 }).catch((error) => console.log(error.name));
    },
  };
}
