import { startProcess, startRedis } from '../support';

it('lets the process exit when another provider fails, though Nest then closes nothing', async () => {
  const redis = await startRedis();
  const child = await startProcess(require.resolve('./failed-boot.fixture'), redis.url);

  await expect(child.call.boot()).rejects.toThrow('No database');
  await child.unref();

  expect(await child.exited).toBe(0);
});
