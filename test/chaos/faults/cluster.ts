import { writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { sleep, startCluster, waitFor, type RedisServer } from '../../support';
import { QUICK_SYNC, replicasOnline } from '../../support/redis/replication';
import type { Random } from '../random';
import { BUSY_KEYS } from '../workload/kinds';
import { hang, machineOf, natMapOf, type Deployment, type Site } from './deployment';
import { TIME_OUT, type Card } from './schedule';
import { REPLICA_NOTICED } from './sentinel';

const NODE = ['--cluster-enabled', 'yes', '--cluster-node-timeout', '5000', ...QUICK_SYNC];

/** Three primaries with a replica each. No fault here may drop a lock. */
export async function cluster(site: Site): Promise<Deployment> {
  const { servers, ownerOf, failover, moveSlot } = await startCluster({ replicas: 1 });
  const machines = new Map(servers.map((server) => [server, machineOf(server, site)]));
  const someKey = ({ pick }: Random) => `lock:${pick(BUSY_KEYS)}`;
  const info = async (server: RedisServer, name: string) =>
    new RegExp(`${name}[:=](\\w+)`).exec(await server.admin.info('replication'))?.[1];

  /** Every node has the same idea of who is a primary, and each of those has its replica. */
  async function settled() {
    const views = () => Promise.all(servers.map(({ admin }) => admin.cluster('SLOTS')));
    const agree = (all: unknown[][][]) =>
      new Set(all.map((view) => JSON.stringify(view.map((range) => range.slice(0, 4))))).size === 1 &&
      all[0].every((range) => range.length === 4);
    await waitFor(async () => agree(await views()), { interval: 100 });
    for (const server of servers)
      if ((await info(server, 'role')) === 'master') await replicasOnline(server, 1);
    await sleep(REPLICA_NOTICED);
  }

  /** The node comes back with no data, but knows who it was. */
  async function crash(random: Random) {
    const key = someKey(random);
    const old = machines.get(await ownerOf(key))!;
    const port = Number(await info(old.server, ',port'));
    const heir = servers.find((server) => server.port === port)!;
    const [, folder] = (await old.server.admin.config('GET', 'dir')) as string[];
    const identity = await readFile(join(folder, 'nodes.conf'));
    await old.kill();
    await sleep(random.between(0, 500));
    await heir.admin.cluster('FAILOVER', 'TAKEOVER');
    const others = servers.filter((server) => server !== old.server);
    for (const other of others) await waitFor(async () => (await ownerOf(key, other)) === heir);
    old.erase();
    writeFileSync(join(old.disk, 'nodes.conf'), identity);
    await old.start(NODE);
  }

  const reshard: Card = {
    name: 'move a slot',
    recovery: TIME_OUT,
    play(random) {
      const pause = random.pick([0, 20, 150]);
      return moveSlot(someKey(random), () => sleep(pause));
    },
  };
  const cards: Card[] = [
    hang(({ pick }) => machines.get(pick(servers))!),
    {
      name: 'fail over as planned',
      recovery: TIME_OUT,
      play: (random) => failover(someKey(random)),
      repair: settled,
    },
    { name: 'fail over from a crashed primary', recovery: TIME_OUT, play: crash, repair: settled },
    ...[reshard, reshard, reshard, reshard],
  ];

  return {
    servers,
    stores: servers,
    options: (route) => ({
      redis: { cluster: servers.map(route), options: { natMap: natMapOf(servers, route) } },
    }),
    decks: [{ cards }],
  };
}
