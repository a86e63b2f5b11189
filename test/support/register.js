// Lets Node load TypeScript: `node -r ./test/support/register.js file.ts`.
// It leaves the TypeScript compiler and the built library alone, so a process starts quickly.
const options = {
  swcrc: false,
  module: { type: 'commonjs' },
  sourceMaps: 'inline',
  jsc: {
    target: 'es2023',
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: false },
  },
};

require.extensions['.ts'] = (module, file) =>
  module._compile(require('@swc/core').transformFileSync(file, options).code, file);
