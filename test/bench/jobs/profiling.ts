import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { gate } from '../../support/waiting';

type Post = (method: string, params?: object) => Promise<any>;

/** The inspector reaches a worker thread only by messages that the main thread's session relays. */
async function workerOf(session: Session): Promise<Post> {
  const attached = gate<string>();
  session.once('NodeWorker.attachedToWorker', ({ params }) => attached.open(params.sessionId));
  await session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  const sessionId = await attached.opened;
  let reply = gate<unknown>();
  session.on('NodeWorker.receivedMessageFromWorker', ({ params }) => {
    const { id, result } = JSON.parse(params.message);
    if (id) reply.open(result);
  });
  return async (method, params) => {
    reply = gate();
    const message = JSON.stringify({ id: 1, method, params });
    await session.post('NodeWorker.sendMessageToWorker', { sessionId, message });
    return reply.opened;
  };
}

/** Profiles the main thread and the watchdog thread. */
export function profiling() {
  let threads: Record<string, Post>;
  return {
    async startProfile() {
      const session = new Session();
      session.connect();
      threads = { cpuprofile: session.post.bind(session), 'thread.cpuprofile': await workerOf(session) };
      for (const post of Object.values(threads)) {
        await post('Profiler.enable');
        await post('Profiler.setSamplingInterval', { interval: 500 });
        await post('Profiler.start');
      }
    },
    async writeProfile(name: string) {
      for (const [extension, post] of Object.entries(threads)) {
        writeFileSync(`${name}.${extension}`, JSON.stringify((await post('Profiler.stop')).profile));
      }
    },
  };
}
