import { setImmediate } from 'node:timers/promises';
import { Inject } from '@nestjs/common';
import { defer, mergeMap, type Observable } from 'rxjs';
import type { LockOptions } from '../options/lock-options.interface.js';
import { GuardedMethod, guardedMethodsOf } from './guarded-method.js';
import { attachInterceptor } from './lock.interceptor.js';
import { MethodRunner, RUNNER } from './method-runner.js';

/** A template such as `'order:<id>'`, a list of templates, or a function of the method's arguments. */
export type LockKey<Args extends unknown[] = never> =
  string | readonly string[] | ((...args: Args) => string | readonly string[]);

type Guardable = PromiseLike<unknown> | Observable<unknown>;
type Outcome<Result> = Result extends Observable<infer Value> ? Value : Awaited<Result>;

/** Intersected with the descriptor, so that the compiler's error shows the rule that is broken. */
type Rules<Result, OnBusy> = [Result] extends [Guardable]
  ? 'skip' extends OnBusy
    ? undefined extends Outcome<Result>
      ? unknown
      : "with onBusy: 'skip', the method's result must allow undefined"
    : unknown
  : '@WithLock needs a method that returns a promise or an Observable';

export interface WithLockDecorator<OnBusy = 'throw'> {
  (target: object, name: string | symbol, descriptor: TypedPropertyDescriptor<never>): void;
  <Method extends (...args: never) => unknown>(
    target: object,
    name: string | symbol,
    descriptor: TypedPropertyDescriptor<Method> & Rules<ReturnType<Method>, OnBusy>,
  ): void;
}

/**
 * Runs the method under a lock: it starts once the lock is held, and the lock is released when it ends.
 * Decorators nest as written, so put this one above a transaction decorator.
 */
export function WithLock<Args extends unknown[], OnBusy extends 'throw' | 'skip' = 'throw'>(
  key: LockKey<Args>,
  options?: LockOptions & { onBusy?: OnBusy },
): WithLockDecorator<OnBusy> {
  return (prototype: object, name: string | symbol, descriptor?: PropertyDescriptor) => {
    if (typeof prototype === 'function' || typeof descriptor?.value !== 'function') {
      throw new TypeError(
        '@WithLock goes on an instance method, not on a class, a property or a static method',
      );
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
