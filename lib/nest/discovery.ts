import { types } from 'node:util';
import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';

function wrappersOf(modules: ModulesContainer) {
  return [...modules.values()].flatMap((module) => [
    ...module.providers.values(),
    ...module.controllers.values(),
  ]);
}

/** The providers and controllers that Nest constructs itself. */
export function classesOf(modules: ModulesContainer): Type[] {
  return wrappersOf(modules).flatMap(({ metatype, inject }) =>
    metatype && !inject ? [metatype as Type] : [],
  );
}

/**
 * Visits what value and factory providers give, now and later: Nest injects no properties into those.
 * Waiting for a lifecycle hook would miss scoped factories, and tests that never call `init()`.
 */
export function forEachBuiltElsewhere(modules: ModulesContainer, visit: (instance: unknown) => void): void {
  function see<T>(value: T): T {
    // Nest reports a rejection itself.
    if (types.isPromise(value)) value.then(visit, () => {});
    else visit(value);
    return value;
  }

  for (const wrapper of wrappersOf(modules)) {
    const factory = wrapper.metatype as ((...dependencies: unknown[]) => unknown) | null;
    if (!factory) see(wrapper.instance);
    if (!factory || !wrapper.inject) continue;
    wrapper.metatype = (...dependencies: unknown[]) => see(factory(...dependencies));
    // Providers start side by side, so this factory may have been called already.
    void wrapper.settlementSignal?.asPromise().then((error) => error ?? visit(wrapper.instance));
  }
}
