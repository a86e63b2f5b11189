import 'reflect-metadata';
import { open } from '../contenders';
import type { Setup } from '../contenders/contender';
import { holding } from './holding';
import { load } from './load';
import { probe } from './probe';
import { profiling } from './profiling';
import { usage } from './usage';

/** A contender's process: one library, and the jobs that a measurement can give it. */
export default async function start(contender: string, setup: Setup) {
  const locker = await open(contender, setup);
  return {
    ...usage(),
    ...profiling(),
    ...load(locker, setup),
    ...holding(locker),
    probe: async () => probe([locker, await open(contender, setup)], setup),
    serve: () => (module.require('./http') as typeof import('./http')).serve(locker),
    renewEvery: () => locker.renewEvery ?? setup.lease / 3,
  };
}
