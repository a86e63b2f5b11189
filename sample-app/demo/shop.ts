import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { host, onCleanup, reservePort, startRedis, waitFor } from '../../test/support';
import { guardAgainstOrphan } from '../../test/support/orphan-guard';

export type Instance = Awaited<ReturnType<typeof startInstance>>;

/** The server in REDIS_URL, or else a throwaway one. The shop's keys all start with `shop:`. */
export async function redisUrl(): Promise<string> {
  return process.env.REDIS_URL?.trim() || (await startRedis()).url;
}

/** Runs the built shop as a process of its own, which cannot outlive this one. */
export function spawnShop(env: Record<string, string>, stdio: 'pipe' | 'inherit') {
  const main = join(__dirname, '../../.build/sample-app/main.js');
  const child = spawn(process.execPath, [main], { env: { ...process.env, ...env }, stdio });
  const gone = guardAgainstOrphan(child);
  onCleanup(() => (child.kill('SIGKILL'), gone));
  return child;
}

/** Starts the shop on a free port, and resolves once it answers. */
export async function startInstance(env: Record<string, string>) {
  const port = await reservePort();
  const child = spawnShop({ ...env, PORT: `${port}` }, 'pipe');
  const exited = once(child, 'exit');
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream?.on('data', (chunk) => (output += chunk));

  async function request<T>(method: string, path: string, json?: object) {
    const response = await fetch(`http://${host}:${port}${path}`, {
      method,
      headers: json && { 'content-type': 'application/json' },
      body: json && JSON.stringify(json),
    });
    return { ok: response.ok, status: response.status, body: (await response.json()) as T };
  }

  await waitFor(() => output.includes('successfully started') || child.exitCode !== null);
  if (child.exitCode !== null) throw new Error(`The shop did not start:\n${output}`);
  await waitFor(() => request('GET', '/reports'));
  return { pid: child.pid, request, kill: () => (child.kill('SIGKILL'), exited) };
}
