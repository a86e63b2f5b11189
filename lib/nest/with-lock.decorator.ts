import { setImmediate } from 'node:timers/promises';
import { types } from 'node:util';
import { Inject } from '@nestjs/common';
import { defer, mergeMap, type Observable } from 'rxjs';
import type { LockOptions } from '../options/lock-options.interface.js';
import { GuardedMethod, guardedMethodsOf } from './guarded-method.js';
import { attachInterceptor } from './lock.interceptor.js';
import { MethodRunner, RUNNER } from './method-runner.js';
import type { LockKey, WithLockDecorator } from './with-lock.interface.js';

/**
 * Runs the method under a lock: it starts once the lock is held, and the lock is released when it ends.
 * Decorators nest as written, so put this one above a transaction decorator.
 */
export function WithLock<
  Args extends unknown[] = never,
  Result = unknown,
  OnBusy extends 'throw' | 'skip' = 'throw',
>(
  key: NoInfer<LockKey<Args>>,
  options?: LockOptions & { onBusy?: OnBusy },
): WithLockDecorator<Args, Result, OnBusy>;
export function WithLock(key: LockKey, options?: LockOptions): MethodDecorator {
  return (prototype, name, descriptor: PropertyDescriptor | undefined) => {
    if (typeof prototype === 'function' || typeof descriptor?.value !== 'function') {
      throw new TypeError(
        '@WithLock goes on an instance method, not on a class, a property or a static method',
      );
    }
    if (types.isGeneratorFunction(descriptor.value)) {
      throw new TypeError('@WithLock cannot guard a generator, whose body would run after the release');
    }
    if (guardedMethodsOf(prototype).length === 0) Inject(MethodRunner)(prototype, RUNNER);
    descriptor.value = guard(new GuardedMethod(prototype, name, key, options), descriptor.value);
    attachInterceptor(descriptor.value);
  };
}

type Instance = { [RUNNER]?: unknown } | undefined;

function guard(method: GuardedMethod, original: (...args: unknown[]) => unknown): unknown {
  function guarded(this: Instance, ...args: unknown[]): unknown {
    const runner = this?.[RUNNER];
    if (runner instanceof MethodRunner) {
      const work = () => original.apply(this, args);
      return method.returnsObservable ? runner.observe(method, args, work) : runner.call(method, args, work);
    }
    const again = () => guarded.apply(this, args) as Observable<unknown>;
    if (method.returnsObservable) return defer(() => whenBound(method, this)).pipe(mergeMap(again));
    return whenBound(method, this).then(again);
  }

  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), guarded);
  }
  return Object.defineProperties(Object.assign(guarded, original), {
    name: { value: original.name },
    length: { value: original.length },
  });
}

/** A call from a constructor or from another provider's factory can come just before Nest injects the runner. */
async function whenBound(method: GuardedMethod, instance: Instance): Promise<void> {
  await setImmediate();
  if (instance?.[RUNNER] instanceof MethodRunner) return;
  throw method.error(
    'the call has no instance that Nest built, so it cannot be locked. Make the class a provider, inject ' +
      'it and call the method on that instance, or use LockService.withLock',
  );
}
