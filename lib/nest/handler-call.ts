import { AsyncLocalStorage } from 'node:async_hooks';
import type { ExecutionContext } from '@nestjs/common';
import type { LockEngine } from '../engine/lock-engine.js';
import type { Lock } from '../engine/lock.interface.js';
import { LockError, LockKeyError } from '../errors.js';
import type { LockPlan } from '../options/lock-options.interface.js';
import { onDisconnect } from './disconnect.js';
import type { GuardedMethod } from './guarded-method.js';

export type Work = (lock: Lock) => unknown;

interface Guard {
  readonly engine: LockEngine;
  readonly method: GuardedMethod;
  readonly plan: LockPlan;
}

/** A lock that outlasts the handler's return. */
interface Kept {
  readonly method: GuardedMethod;
  readonly lock: Lock;
  letGo(): void;
  released(): Promise<unknown>;
}

const current = new AsyncLocalStorage<HandlerCall>();

/**
 * One request to a guarded handler. The handler takes its lock itself, after the pipes; this keeps that
 * lock until the interceptors inside `LockInterceptor` have ended too.
 */
export class HandlerCall {
  private state: 'open' | 'answered' | 'abandoned' = 'open';
  private readonly holds: Kept[] = [];
  private running = 0;
  private waiting: AbortController | undefined;
  private unwatch: (() => void) | undefined;

  constructor(
    private context: ExecutionContext | undefined,
    private readonly methods: readonly GuardedMethod[],
  ) {}

  /** The request that is calling `method` as its handler. Any other call of it, a recursive one too, has none. */
  static of(method: GuardedMethod, engine: LockEngine): HandlerCall | undefined {
    const call = current.getStore();
    if (
      !call?.methods.includes(method) ||
      call.holds.some((hold) => hold.method === method && engine.isHeld(hold.lock.key))
    ) {
      return undefined;
    }
    return call.state === 'open' || !call.hasStarted ? call : undefined;
  }

  static isInside(context: ExecutionContext): boolean {
    return current.getStore()?.context === context;
  }

  get hasStarted(): boolean {
    return this.holds.length > 0;
  }

  enter<T>(chain: () => T): T {
    return current.run(this, chain);
  }

  run({ engine, method, plan }: Guard, args: unknown[], work: Work): Promise<unknown> {
    const keys = keysOfRequest(method, args);
    // Each attempt is a nested call: a retry re-enters, and takes its turn after one that is still running.
    const attempt = () => {
      this.running++;
      return engine
        .run(keys, work, plan.reentrant ? plan : { ...plan, reentrant: true })
        .finally(() => this.running--);
    };
    const kept = this.holds.find((hold) => hold.method === method && sameKeys(hold.lock.keys, keys));
    if (kept) return kept.lock.run(attempt);

    return new Promise((resolve, reject) => {
      const keep = (lock: Lock) =>
        new Promise<void>((letGo) => {
          if (this.state === 'abandoned' && !this.hasStarted) throw clientLeft();
          this.holds.push({ method, lock, letGo, released: () => released });
          attempt().then(resolve, reject);
          if (this.state !== 'open') letGo();
        });
      const released: Promise<unknown> = engine.run(keys, keep, plan, () => this.cancelSignal());
      released.then(resolve, reject);
    });
  }

  /** The chain has ended. Settles after the release, or at once if the handler outlasts the chain. */
  end(state: 'answered' | 'abandoned'): Promise<unknown> {
    this.state = state;
    if (state === 'abandoned') this.waiting?.abort(clientLeft());
    this.unwatch?.();
    // Whatever the handler started inherits this object, and must not keep the request alive through it.
    this.context = undefined;
    for (const { letGo } of this.holds) letGo();
    return Promise.all(this.running === 0 ? this.holds.map((hold) => hold.released()) : []);
  }

  private cancelSignal(): AbortSignal {
    if (!this.waiting) {
      const waiting = (this.waiting = new AbortController());
      const cancel = () => waiting.abort(clientLeft());
      if (this.state === 'abandoned') cancel();
      else if (this.context) this.unwatch = onDisconnect(this.context, cancel);
    }
    return this.waiting.signal;
  }
}

function keysOfRequest(method: GuardedMethod, args: unknown[]): string[] {
  try {
    return method.keysOf(args);
  } catch (error) {
    throw error instanceof LockKeyError ? new LockKeyError(error.message, error.key, 400) : error;
  }
}

function sameKeys(held: readonly string[], keys: string[]): boolean {
  return held.length === keys.length && held.every((key, index) => key === keys[index]);
}

function clientLeft(): LockError {
  return new LockError('The request ended before it had its lock', '', { status: 499 });
}
