import type { LoggerService, ModuleMetadata, Provider } from '@nestjs/common';
import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import { LockService, RedisLockModule, type RedisLockModuleOptions } from 'nestjs-redis-lock';
import { onCleanup } from './cleanup';

export type TestApp = Awaited<ReturnType<typeof createApp>>;

export interface AppExtras extends Pick<ModuleMetadata, 'imports' | 'controllers'> {
  /** Changes the module before it compiles, say by `overrideProvider`. */
  override?: (builder: TestingModuleBuilder) => TestingModuleBuilder;
  /** `false` only compiles, for a test that makes an HTTP application or a microservice of `module`. */
  init?: boolean;
}

/** Boots an application with the lock module. It is closed at clean-up, unless the test closes it first. */
export async function createApp(
  options: RedisLockModuleOptions,
  providers: Provider[] = [],
  { imports = [], controllers, override = (builder) => builder, init = true }: AppExtras = {},
) {
  if (!('redis' in options || 'quorum' in options)) {
    throw new Error('Name a server that the test started: the default may be one that somebody uses.');
  }
  const { logger, logs } = captureLogs();
  const builder = Test.createTestingModule({
    imports: [RedisLockModule.forRoot(options), ...imports],
    controllers,
    providers,
  });
  const module = await override(builder.setLogger(logger)).compile();
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= module.close());
  onCleanup(close);
  // A module that failed to start fails to close with the same error, which the test has seen.
  if (init)
    await module.init().catch((error) => ((closing = close().catch(() => {})), Promise.reject(error)));
  return { module, locks: module.get(LockService), get: module.get.bind(module), logs, close };
}

/** Nest has one logger per process, so the newest application gets the lines of all of them. */
export function captureLogs() {
  const logs = { log: [] as string[], warn: [] as string[], error: [] as string[], all: [] as string[] };
  const into =
    (level: 'log' | 'warn' | 'error') =>
    (...parts: unknown[]) => {
      const line = parts.filter((part) => part !== undefined).join(' ');
      logs[level].push(line);
      logs.all.push(line);
    };
  const logger: LoggerService = { log: into('log'), warn: into('warn'), error: into('error') };
  return { logger, logs };
}
