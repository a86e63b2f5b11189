import { sleep, startSentinel } from '../../support';
import { QUICK_SYNC, replicasOnline } from '../../support/redis/replication';
import {
  hang,
  machineOf,
  natMapOf,
  noteDataLoss,
  type Deployment,
  type Machine,
  type Site,
} from './deployment';
import { TIME_OUT, type Card } from './schedule';

/** With `replicas: 'auto'`, the library notices a new replica within a second. */
export const REPLICA_NOTICED = 1200;

/** With `replicas: 1` no failover may drop a lock. With `'auto'`, one from a primary that had no replica may. */
export async function sentinel(site: Site, replicas: 'auto' | 1): Promise<Deployment> {
  const group = await startSentinel();
  const machines = group.servers.map((server) => machineOf(server, site));

  async function roles() {
    const primary = await group.primary();
    return machines[0].server === primary ? machines : machines.toReversed();
  }

  /** Ends with the old primary as the replica of the new one. */
  const failover = (name: string, depose: (old: Machine, heir: Machine) => Promise<unknown>): Card => ({
    name,
    recovery: TIME_OUT,
    async play() {
      const [old, heir] = await roles();
      await depose(old, heir);
      old.erase();
      await old.start([...QUICK_SYNC, '--replicaof', heir.server.host, `${heir.server.port}`]);
      await replicasOnline(heir.server, 1);
    },
    repair: () => sleep(REPLICA_NOTICED),
  });

  const cards = [
    hang(async ({ pick }) => pick(await roles())),
    failover('fail over from a crashed primary', async (old) => {
      await old.kill();
      await group.failover();
    }),
    failover('fail over from a running primary', async (old) => {
      await group.failover();
      await sleep(500);
      await old.kill();
    }),
    failover('fail over with writes paused', async (old) => {
      await old.server.admin.client('PAUSE', 60_000, 'WRITE');
      await group.failover();
      await old.kill();
    }),
    failover('fail over to a replica that was cut off', async (old, heir) => {
      heir.pause();
      await old.server.admin.client('KILL', 'TYPE', 'replica');
      await sleep(500);
      await old.kill();
      if (replicas === 'auto') await noteDataLoss(site);
      heir.resume();
      await group.failover();
    }),
  ];

  return {
    servers: [...group.servers, group.sentinel],
    stores: group.servers,
    options: (route) => ({
      redis: {
        ...group.options.redis,
        sentinels: [route(group.sentinel)],
        natMap: natMapOf(group.servers, route),
      },
      replicas,
    }),
    decks: [{ cards }],
  };
}
