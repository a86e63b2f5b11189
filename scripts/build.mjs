// Builds lib/ twice: CommonJS for Nest 10 and 11 under jest, ES modules for everything else.
import { execFileSync } from 'node:child_process';
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const formats = {
  cjs: [],
  esm: ['--module', 'esnext', '--moduleResolution', 'bundler'],
};

for (const [format, flags] of Object.entries(formats)) {
  const out = `dist/${format}`;
  rmSync(out, { recursive: true, force: true });
  execFileSync(process.execPath, [tsc, '--outDir', out, '--noCheck', ...flags], { stdio: 'inherit' });
  cpSync('lib', out, { recursive: true, filter: (path) => !/\.c?ts$/.test(path) });
}
writeFileSync('dist/esm/package.json', '{ "type": "module" }\n');
