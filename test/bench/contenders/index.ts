import { createRequire } from 'node:module';
import type { Locker, Open, Setup } from './contender';

/** Loads only the named library, so that no process pays for another's hooks. */
export function open(contender: string, setup: Setup): Promise<Locker> {
  const [library, ...variants] = contender.split('+');
  return (createRequire(__filename)(`./${library}`) as { open: Open }).open(setup, variants);
}
