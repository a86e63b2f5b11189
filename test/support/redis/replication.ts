import { waitFor } from '../waiting';
import { startRedis, startServers, type RedisServer } from './server';

/** By default a first sync waits five seconds, and a Cluster hides an idle primary's replicas for ten. */
export const QUICK_SYNC = ['--repl-diskless-sync', 'no', '--repl-ping-replica-period', '1'];

/** Resolves once `count` replicas of `primary` receive and acknowledge its writes. */
export async function replicasOnline(primary: RedisServer, count: number) {
  await waitFor(async () => (await primary.admin.info('replication')).split('state=online').length > count);
  await waitFor(async () => (await primary.admin.wait(count, 100)) >= count);
}

/** A primary with replicas, and nothing that would fail over. */
export async function startReplicated({ replicas: count = 1 } = {}) {
  const primary = await startRedis({ local: true, args: QUICK_SYNC });
  const args = [...QUICK_SYNC, '--replicaof', primary.host, `${primary.port}`];
  const replicas = await startServers(count, { local: true, args });
  await replicasOnline(primary, count);
  return { primary, replicas, options: primary.options };
}

/** A primary with replicas under one Sentinel. */
export async function startSentinel({ replicas = 1 } = {}) {
  const name = 'locks';
  const group = await startReplicated({ replicas });
  const servers = [group.primary, ...group.replicas];
  const sentinel = await startRedis({
    args: ['--sentinel'],
    config: [
      `sentinel monitor ${name} ${group.primary.host} ${group.primary.port} 1`,
      `sentinel down-after-milliseconds ${name} 5000`,
      `sentinel failover-timeout ${name} 5000`,
    ].join('\n'),
  });

  /** The server that the Sentinel names as primary now. */
  async function primary() {
    const [, port] = (await sentinel.admin.call('SENTINEL', 'get-master-addr-by-name', name)) as string[];
    return servers.find((server) => server.port === Number(port))!;
  }

  /** Promotes a replica and gives it. With `crash`, the old primary is killed first. */
  async function failover({ crash = false } = {}) {
    const old = await primary();
    if (crash) await old.kill();
    // Refused until the Sentinel has seen a fit replica, and while another failover runs.
    await waitFor(async () => (await primary()) !== old || sentinel.admin.call('SENTINEL', 'failover', name));
    await waitFor(async () => (await primary()) !== old);
    return primary();
  }

  const options = { redis: { name, sentinels: [{ host: sentinel.host, port: sentinel.port }] } };
  return { servers, sentinel, options, primary, failover };
}
