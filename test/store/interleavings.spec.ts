import { host, reservePort, startProxy, startServers, waitFor } from '../support';
import { createApp } from '../support/app';

describe('an address that moves while the old server keeps its connections', () => {
  async function moved(args: string[] = []) {
    const [old, fresh] = await startServers(2, { args, admin: { enableReadyCheck: false } });
    const proxy = await startProxy(old);
    const { locks } = await createApp(proxy.options);
    await locks.withLock('k', () => {});
    proxy.retarget(fresh);
    return { locks, old, fresh };
  }

  it('takes the subscription along when only the idle connections are closed', async () => {
    const { locks, old, fresh } = await moved();
    // As the server's `timeout` does, which spares subscribers.
    await old.admin.call('CLIENT', 'KILL', 'TYPE', 'normal');
    await waitFor(() => locks.withLock('k', () => fresh.admin.exists('lock:k')));
    expect(await fresh.admin.pubsub('CHANNELS', 'lock:wake:*')).toHaveLength(1);
  });

  it('counts the replicas of the new primary, where INFO is refused', async () => {
    const { locks, old } = await moved(['--rename-command', 'INFO', '']);
    await old.admin.replicaof(host, await reservePort());
    expect(await locks.withLock('k', () => 'done')).toBe('done');
  });
});
