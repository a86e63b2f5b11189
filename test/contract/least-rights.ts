import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RedisServer } from '../support';

type Servers = Pick<RedisServer, 'admin'>[];

/** The ACL rules as the manual gives them, so that it cannot fall behind the scripts. */
export function documentedRights() {
  const page = readFileSync(join(__dirname, '../../docs/deployments.md'), 'utf8');
  const [everywhere, onCluster] = Array.from(page.matchAll(/^ACL SETUSER [^`]+/gm), ([block]) =>
    block.split(/\s+/).filter((word) => /^[+~&]/.test(word)),
  );
  return { everywhere, onCluster };
}

/** Adds the documented user to every node, and gives its login. */
export async function addClusterUser(servers: Servers) {
  const [username, password] = ['locker', 'secret'];
  const { everywhere, onCluster } = documentedRights();
  for (const { admin } of servers) {
    const shardedChannels = !(await admin.info('server')).includes('redis_version:6');
    const rights = [...everywhere, ...onCluster].filter(
      (right) => shardedChannels || !/^\+s(publish|subscribe|unsubscribe)$/.test(right),
    );
    await admin.call('ACL', 'SETUSER', username, 'on', `>${password}`, 'resetchannels', ...rights);
  }
  return { username, password };
}

/** The ACL log also shows refusals that the library works around. */
export async function expectNothingRefused(servers: Servers) {
  for (const { admin } of servers) expect(await admin.acl('LOG')).toEqual([]);
}
