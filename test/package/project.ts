import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { installFromConda, onCleanup } from '../support';

export const checkout = join(__dirname, '../..');

/** Without what `npm run` adds, so that no project finds the checkout's tools or settings. */
export const userEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(npm_(package|lifecycle|config_(local_)?prefix)|NODE_|JEST_)/.test(name),
    ),
  ),
  PATH: process.env
    .PATH!.split(delimiter)
    .filter((folder) => !folder.includes('node_modules'))
    .join(delimiter),
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_prefer_offline: 'true',
};

const nodes = new Map([[parseInt(process.versions.node), process.execPath]]);

/** The binary of that major version of Node. */
export function node(version: number) {
  if (!nodes.has(version))
    nodes.set(version, join(dirname(installFromConda('nodejs', `${version}`)), 'node'));
  return nodes.get(version)!;
}

/** Runs a shell command. Gives what it printed, which is also in the error if it fails. */
export async function sh(cwd: string, command: string, env = {}) {
  const options = { cwd, env: { ...userEnv, ...env }, timeout: 280_000, maxBuffer: 2 ** 26 };
  const { stdout, stderr } = await promisify(execFile)('sh', ['-c', command], options).catch((error) => {
    throw new Error(`${command} failed in ${cwd}:\n${error.stdout}${error.stderr}`);
  });
  return stdout + stderr;
}

/** An empty folder outside the checkout. */
export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'redis-lock-user-'));
  onCleanup(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A git repository of the checkout as it is now, with nothing installed or built. */
export async function freshClone() {
  const clone = temporaryFolder();
  const files = await sh(checkout, 'git ls-files --cached --others --exclude-standard');
  const gone = await sh(checkout, 'git ls-files --deleted');
  for (const file of new Set(files.split('\n'))) {
    if (file && !gone.split('\n').includes(file)) cpSync(join(checkout, file), join(clone, file));
  }
  const identity = '-c user.name=test -c user.email=test@localhost -c commit.gpgsign=false';
  await sh(clone, `git init -q && git add -A && git ${identity} commit -qm snapshot`);
  return clone;
}

export interface ProjectOptions {
  type: 'commonjs' | 'module';
  dependencies: Record<string, string>;
  compilerOptions: object;
  /** The files of consumer/ that it has. */
  sources: string[];
}

/** Writes a user's project, which does not depend on the library yet. */
export function createProject({ type, dependencies, compilerOptions, sources }: ProjectOptions) {
  const folder = temporaryFolder();
  const write = (name: string, json: object) => writeFileSync(join(folder, name), JSON.stringify(json));
  mkdirSync(join(folder, 'src'));
  for (const name of sources) cpSync(join(__dirname, 'consumer', name), join(folder, 'src', name));
  write('package.json', { name: 'shop', private: true, type, dependencies });
  write('tsconfig.json', {
    compilerOptions: {
      target: 'es2021',
      strict: true,
      skipLibCheck: false,
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
      types: ['node'],
      rootDir: 'src',
      outDir: 'dist',
      ...compilerOptions,
    },
    include: ['src'],
  });
  return folder;
}
