import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onCleanup } from '../cleanup';
import { host, reservePort } from '../ports';
import { startRedis } from './server';

/** A server that `options` reach over TLS, as a user with these ACL rules. `admin` keeps every right. */
export async function startTls({ rights = ['~*', '&*', '+@all'] } = {}) {
  const { key, certificate } = makeCertificate();
  const port = await reservePort();
  const [username, password] = ['locker', 'not-for-the-logs'];
  const server = await startRedis({
    config: [
      `tls-port ${port}`,
      `tls-key-file "${key}"`,
      `tls-cert-file "${certificate}"`,
      'tls-auth-clients no',
      'requirepass admin',
      `user ${username} on >${password} resetchannels ${rights.join(' ')}`,
    ].join('\n'),
    admin: { password: 'admin' },
  });
  const tls = { ca: readFileSync(certificate, 'utf8') };
  return { ...server, options: { redis: { host, port, username, password, tls } } };
}

function makeCertificate() {
  const folder = mkdtempSync(join(tmpdir(), 'redis-lock-tls-'));
  onCleanup(() => rmSync(folder, { recursive: true, force: true }));
  const [key, certificate] = [join(folder, 'key.pem'), join(folder, 'certificate.pem')];
  const request = `req -x509 -nodes -days 2 -newkey rsa:2048 -subj /CN=localhost`.split(' ');
  const names = ['-addext', `subjectAltName=DNS:localhost,IP:${host}`];
  execFileSync('openssl', [...request, ...names, '-keyout', key, '-out', certificate], { stdio: 'pipe' });
  return { key, certificate };
}
