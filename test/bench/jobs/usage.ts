import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

export function usage() {
  let profiler: Session;
  return {
    /** Microseconds so far, on all threads. */
    cpu() {
      const { user, system } = process.cpuUsage();
      return user + system;
    },
    /** Live bytes on the main thread, shared buffers included, and the whole process's resident size. */
    memory() {
      setFlagsFromString('--expose-gc');
      runInNewContext('gc')();
      const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
      return { heap: heapUsed + arrayBuffers, rss };
    },
    async startProfile() {
      profiler = new Session();
      profiler.connect();
      await profiler.post('Profiler.enable');
      await profiler.post('Profiler.setSamplingInterval', { interval: 250 });
      await profiler.post('Profiler.start');
    },
    async writeProfile(file: string) {
      writeFileSync(file, JSON.stringify((await profiler.post('Profiler.stop')).profile));
    },
  };
}
