import type { Observable } from 'rxjs';

/** A template such as `'order:<id>'`, a list of templates, or a function of the method's arguments. */
export type LockKey<Args extends unknown[] = never> =
  string | readonly string[] | ((...args: Args) => string | readonly string[]);

type Outcome<Result> = Result extends Observable<infer Value> ? Value : Awaited<Result>;

/** `unknown` for a method that can be guarded, else the rule it breaks, which the compiler's error then shows. */
type Verdict<Result, OnBusy> = [Result] extends [PromiseLike<unknown> | Observable<unknown>]
  ? [OnBusy, undefined extends Outcome<Result> ? true : false] extends ['skip', false]
    ? "with onBusy: 'skip', the method's result must allow undefined"
    : unknown
  : '@WithLock needs a method that returns a promise or an Observable';

/** The compiler infers `Args` and `Result` from the decorated method. Inside `applyDecorators` there is none. */
export type WithLockDecorator<Args extends unknown[], Result, OnBusy> = [Args] extends [never]
  ? MethodDecorator
  : (
      prototype: object,
      name: string | symbol,
      descriptor: { value?: (...args: Args) => Result } & NoInfer<Verdict<Result, OnBusy>>,
    ) => void;
