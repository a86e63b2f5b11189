import { AsyncLocalStorage } from 'node:async_hooks';
import type { Hold } from './hold.js';
import type { Around } from './hooks.js';
import type { Lock } from './lock.interface.js';

interface Link {
  readonly hold: Hold;
  readonly outer: Link | undefined;
}

/** One for all applications: on Node 20 each further one slows every promise of the process. */
const storage = new AsyncLocalStorage<Link>();

/** The holds that the running code is inside of. */
export class CallChain {
  /** `owner` keeps two applications in one process apart. */
  constructor(private readonly owner: string) {}

  run<T>(hold: Hold, work: (lock: Lock) => T): T {
    let outer = storage.getStore();
    // Or a job that schedules its own next run would keep all earlier ones in memory.
    while (outer && !outer.hold.isInUse) outer = outer.outer;
    return storage.run({ hold, outer }, hold.around ? wrap(work, hold.around) : work, hold.lock);
  }

  /** The innermost hold that is still in use, lost or not. */
  find(key?: string): Hold | undefined {
    for (let link = storage.getStore(); link; link = link.outer) {
      const { hold } = link;
      if (hold.isInUse && hold.owner === this.owner && (key === undefined || hold.grantOf(key))) return hold;
    }
    return undefined;
  }

  includes(hold: Hold): boolean {
    let link = storage.getStore();
    while (link && link.hold !== hold) link = link.outer;
    return link !== undefined;
  }
}

function wrap<T>(work: (lock: Lock) => T, around: Around): (lock: Lock) => T {
  return (lock) => around(() => work(lock));
}
