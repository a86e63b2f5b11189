import type { Provider } from '@nestjs/common';
import { LockStore } from 'nestjs-redis-lock';
import { MemoryLockStore } from 'nestjs-redis-lock/testing';
import { createApp, type AppExtras, type TestApp } from '../support/app';

/** The address is never dialled, and could not be: it is a socket file that does not exist. */
export function onMemory(store: MemoryLockStore) {
  const override: AppExtras['override'] = (builder) => builder.overrideProvider(LockStore).useValue(store);
  return { options: { redis: { path: `${__dirname}/no.sock` } }, override };
}

/** Compiled and never initialised, as in a unit test. */
export async function memoryApp(
  store = new MemoryLockStore(),
  providers: Provider[] = [],
  imports: AppExtras['imports'] = [],
): Promise<TestApp & { store: MemoryLockStore }> {
  const { options, override } = onMemory(store);
  return { store, ...(await createApp(options, providers, { override, imports, init: false })) };
}
