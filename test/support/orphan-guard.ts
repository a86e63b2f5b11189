import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';

/**
 * Kills `child` if this process ends first, even by SIGKILL and even if the child is frozen.
 * Resolves once the child has ended and its `folder` is removed.
 */
export function guardAgainstOrphan(child: ChildProcess, folder = '') {
  // The shell reads a line when the child has ended, or the end of its input when this process has.
  const script = 'read ended || kill -9 "$0"; [ -z "$1" ] || rm -rf "$1"';
  const guard = spawn('sh', ['-c', script, `${child.pid}`, folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  child.on('close', () => guard.stdin.end('\n'));
  return once(guard, 'exit');
}
