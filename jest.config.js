/** @type {import('jest').Config} */
module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.spec.ts'],
  modulePathIgnorePatterns: ['<rootDir>/test/bench/'],
  transform: { '\\.ts$': ['ts-jest', { tsconfig: '<rootDir>/test/tsconfig.json' }] },
  // Unit tests import lib/ directly, whose imports end in `.js`.
  moduleNameMapper: { '^(\\.\\.?/.*)\\.js$': ['$1.js', '$1'] },
  globalSetup: '<rootDir>/test/support/jest-global-setup.ts',
  setupFilesAfterEnv: ['<rootDir>/test/support/jest-setup.ts'],
  // Tests mostly wait for leases and servers, so every core gets a worker.
  maxWorkers: Math.min(require('node:os').availableParallelism(), 8),
  maxConcurrency: 100,
  testTimeout: 60_000,
};
