import { fork } from 'node:child_process';
import { join } from 'node:path';
import { onCleanup } from './cleanup';
import { guardAgainstOrphan } from './orphan-guard';
import { gate } from './waiting';

type Fixture = (...args: any[]) => object;
type Remote<Methods> = {
  [Name in keyof Methods]: Methods[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/**
 * Runs a TypeScript fixture as a process of its own. The fixture's default export takes `args` and returns
 * methods, which `call` reaches. Errors come back with their `name`, `message`, `key`, `reason` and `code`.
 *
 *     import type holder from './holder.fixture';
 *     const other = await startProcess<typeof holder>(require.resolve('./holder.fixture'), redis.options);
 *     await other.call.acquire('order:1');
 */
export async function startProcess<F extends Fixture = (...args: any[]) => any>(
  file: string,
  ...args: Parameters<F>
) {
  const child = fork(join(__dirname, 'process-host.js'), {
    execArgv: [],
    env: process.env,
    serialization: 'advanced',
    silent: true,
  });
  const gone = guardAgainstOrphan(child);
  const exit = gate<number | NodeJS.Signals>();
  const pending = new Map<number, ReturnType<typeof gate<any>>>();
  const reports: any[] = [];
  let output = '';
  let lastId = 0;

  for (const stream of [child.stdout!, child.stderr!]) stream.on('data', (chunk) => (output += chunk));
  child.on('message', ({ id, value, error, report }: any) => {
    if (id === undefined) reports.push(report);
    else if (error) pending.get(id)?.fail(Object.assign(new Error(), error));
    else pending.get(id)?.open(value);
    pending.delete(id);
  });
  child.on('close', (code, signal) => {
    for (const reply of pending.values())
      reply.fail(new Error(`${file} ended (${code ?? signal})\n${output}`));
    exit.open(code ?? signal!);
  });

  function send(command: string, ...args: unknown[]) {
    const reply = gate<any>();
    pending.set(++lastId, reply);
    child.send({ id: lastId, command, args }, (error) => error && reply.fail(error));
    reply.opened.catch(() => {}); // A test may kill the process under a call that it never awaits.
    return reply.opened;
  }

  const kill = (signal: NodeJS.Signals = 'SIGKILL') => (child.kill(signal), exit.opened);
  onCleanup(() => Promise.all([kill(), gone]));
  await send('start', file, ...args);

  const method = (_: object, name: string | symbol) =>
    name === 'then' ? undefined : (...args: unknown[]) => send('call', name, ...args);
  return {
    pid: child.pid!,
    call: new Proxy({}, { get: method }) as Remote<Awaited<ReturnType<F>>>,
    /** What the fixture has passed to `report()`. */
    reports,
    /** Its stdout and stderr so far. */
    output: () => output,
    /** Resolves to the exit code, or the signal that ended it. */
    exited: exit.opened,
    /** Sends a signal and resolves as `exited` does. */
    kill,
    pause: () => void child.kill('SIGSTOP'),
    resume: () => void child.kill('SIGCONT'),
    /** From now on only the fixture's own handles keep the process alive. */
    unref: (): Promise<void> => send('unref'),
  };
}

/** In a fixture: tells the test something in the middle of a call, even just before the event loop blocks. */
export function report(value: unknown) {
  process.send!({ report: value });
}
