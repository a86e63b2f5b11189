import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import packageFile from '../../runtime/package-file.cjs';

export interface Scripts {
  readonly batch: string;
  readonly batchSha: string;
  readonly probe: string;
}

function read(name: string): string {
  const source = readFileSync(packageFile(`store/redis/lua/${name}`), 'utf8');
  return source.replace(/--@include (\S+)/g, (_, part: string) => read(part));
}

export function loadScripts(): Scripts {
  const batch = read('batch.lua');
  return { batch, batchSha: createHash('sha1').update(batch).digest('hex'), probe: read('probe.lua') };
}
