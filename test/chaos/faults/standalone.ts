import { sleep, startRedis } from '../../support';
import { LEASE } from '../history';
import { hang, machineOf, noteDataLoss, type Deployment, type Machine, type Site } from './deployment';
import { during, RECONNECT, someTime, type Card } from './schedule';

/** Each write reaches the system before its reply, which is enough to outlive the process. */
const DURABLE = ['--appendonly', 'yes', '--appendfsync', 'no', '--auto-aof-rewrite-min-size', '4mb'];

async function startDurable(site: Site) {
  const machine = machineOf(await startRedis({ local: true }), site);
  await machine.kill();
  await machine.start(DURABLE);
  return machine;
}

/** `whileEmpty` runs between the loss of the data and the restart. */
function serverFaults(machine: Machine, whileEmpty: () => Promise<unknown>): Card[] {
  const start = () => machine.start(DURABLE);
  const wipe = async () => {
    await machine.kill();
    machine.erase();
    await whileEmpty();
    await start();
  };
  return [
    hang(() => machine),
    {
      name: 'restart Redis',
      recovery: RECONNECT,
      play: (random) => during(someTime(random), machine.kill, start),
    },
    { name: 'restart Redis empty', recovery: RECONNECT, play: wipe },
  ];
}

export async function single(site: Site): Promise<Deployment> {
  const machine = await startDurable(site);
  const { server } = machine;
  const cards = serverFaults(machine, () => noteDataLoss(site));
  const flush = { name: 'flush scripts', play: () => server.admin.script('FLUSH') };
  return {
    servers: [server],
    stores: [server],
    options: (route) => ({ redis: route(server) }),
    decks: [{ cards: [...cards, ...cards, flush] }],
  };
}

/** Each member has faults of its own, so a majority may be away. One that lost its data stays out for a lease. */
export async function quorum(site: Site): Promise<Deployment> {
  const machines = await Promise.all([1, 2, 3].map(() => startDurable(site)));
  const servers = machines.map(({ server }) => server);
  return {
    servers,
    stores: servers,
    options: (route) => ({ quorum: servers.map(route) }),
    decks: machines.map((machine) => ({
      cards: serverFaults(machine, () => sleep(LEASE)).map((card) => ({
        ...card,
        repair: () => sleep(LEASE),
      })),
    })),
  };
}
