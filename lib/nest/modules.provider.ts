import type { Provider } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';

/** The application's `ModulesContainer`. */
export const MODULES = Symbol('RedisLockModule modules');

/** Only a second copy of Nest lacks the container, and Nest's own error would point the user at `imports`. */
export const modulesProvider: Provider = {
  provide: MODULES,
  inject: [{ token: ModulesContainer, optional: true }],
  useFactory(modules: ModulesContainer | undefined) {
    if (modules) return modules;
    throw new Error(
      'nestjs-redis-lock has loaded another copy of @nestjs/core than the application, as it does when its ' +
        'folder is linked. Install a copy of it instead: npm install "$(npm pack --silent <folder>)"',
    );
  },
};
