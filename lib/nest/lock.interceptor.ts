import { type CallHandler, type ExecutionContext, Injectable, type NestInterceptor } from '@nestjs/common';
import { INTERCEPTORS_METADATA } from '@nestjs/common/constants.js';
import { Observable } from 'rxjs';
import { type GuardedMethod, guardedMethodsOf } from './guarded-method.js';
import { HandlerCall } from './handler-call.js';
import { toTransportError } from './transport-error.js';

/**
 * Cancels a handler's wait when its client leaves, and turns lock errors into the transport's own.
 * `@WithLock` attaches it. Name it yourself to say which interceptors run under the lock: those after it.
 */
@Injectable()
export class LockInterceptor implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const { methods, isExplicit } = handlerOf(context);
    if ((this === attached && isExplicit) || HandlerCall.isInside(context)) return next.handle();
    const streams = methods.length === 0 || methods.some((method) => method.returnsObservable);

    return new Observable((subscriber) => {
      const call = new HandlerCall(context, methods);
      const fail = (error: unknown) =>
        void toTransportError(error, context.getType()).then((exception) => subscriber.error(exception));
      // The last value waits for the release, which may yet find that the lock was lost.
      let last: [unknown] | undefined;
      const flush = () => last && subscriber.next(last[0]);
      let ended = false;

      const subscribe = () =>
        next.handle().subscribe({
          next(value) {
            if (streams) return subscriber.next(value);
            flush();
            last = [value];
          },
          error(error) {
            ended = true;
            const report = () => fail(error);
            call.end('abandoned').then(report, report);
          },
          complete() {
            ended = true;
            call.end('answered').then(() => {
              flush();
              subscriber.complete();
            }, fail);
          },
        });
      const chain = methods.length > 0 ? call.enter(subscribe) : subscribe();

      return () => {
        // A promise cannot be stopped: the chain goes on to its commit, and the lock must last until then.
        if (ended || (call.hasStarted && !streams)) return;
        chain.unsubscribe();
        call.end('abandoned').catch(() => {});
      };
    });
  }
}

/** An instance needs no injector, so it can still be attached after Nest has scanned the modules. */
const attached = new LockInterceptor();

/** Puts the interceptor before the method's others, wherever `@UseInterceptors` is written. */
export function attachInterceptor(method: unknown): void {
  if (typeof method !== 'function') return;
  const others = interceptorsOf(method).filter((interceptor) => interceptor !== attached);
  Reflect.defineMetadata(INTERCEPTORS_METADATA, [attached, ...others], method);
}

function interceptorsOf(method: object): unknown[] {
  return Reflect.getMetadata(INTERCEPTORS_METADATA, method) ?? [];
}

const handlers = new WeakMap<object, { methods: readonly GuardedMethod[]; isExplicit: boolean }>();

function handlerOf(context: ExecutionContext) {
  const handler = context.getHandler();
  let known = handlers.get(handler);
  if (!known) {
    const { prototype } = context.getClass();
    const methods = guardedMethodsOf(prototype).filter(
      ({ name }) => prototype[name] === handler || name === handler.name,
    );
    for (const method of methods) method.isHandler = true;
    const isExplicit = interceptorsOf(handler).some(
      (one) => one === LockInterceptor || (one instanceof LockInterceptor && one !== attached),
    );
    handlers.set(handler, (known = { methods, isExplicit }));
  }
  return known;
}
