import type { EventEmitter } from 'node:events';
import type { ExecutionContext } from '@nestjs/common';

/** An HTTP response, a WebSocket, a Socket.IO client or a TCP socket. */
interface Connection extends EventEmitter {
  raw?: Connection;
  destroyed?: boolean;
  disconnected?: boolean;
  writableEnded?: boolean;
  readyState?: unknown;
}

const WEBSOCKET_CLOSED = 3;
const MESSAGE_HANDLER = 1;

/** One socket carries many requests; a listener for each would set off Node's leak warning. */
const listeners = new WeakMap<Connection, Set<() => void>>();

/** Calls `listener` if the client has left or leaves. Gives a function that stops listening. */
export function onDisconnect(context: ExecutionContext, listener: () => void): (() => void) | undefined {
  const found = connectionOf(context);
  const connection = found?.raw ?? found;
  if (typeof connection?.once !== 'function') return undefined;

  // A response also closes once it has been sent, which is no reason to drop the work.
  const notify = () => void ((connection.writableEnded && 'statusCode' in connection) || listener());
  if (connection.destroyed || connection.disconnected || connection.readyState === WEBSOCKET_CLOSED) {
    return notify();
  }
  const waiting = listeners.get(connection) ?? new Set();
  if (!listeners.has(connection)) {
    listeners.set(connection, waiting);
    connection.once('disconnected' in connection ? 'disconnect' : 'close', () =>
      waiting.forEach((one) => one()),
    );
  }
  waiting.add(notify);
  return () => waiting.delete(notify);
}

function connectionOf(context: ExecutionContext): Connection | undefined {
  const [first, second, third] = context.getArgs();
  switch (context.getType<string>()) {
    case 'http':
      return second;
    case 'ws':
      return first;
    case 'graphql':
      return third?.reply ?? third?.res ?? third?.req?.res;
    case 'rpc': {
      // The sender of an event expects no answer, and is free to leave.
      const kind = Reflect.getMetadata('microservices:handler_type', context.getHandler());
      return kind === MESSAGE_HANDLER ? second?.getSocketRef?.().socket : undefined;
    }
  }
  return undefined;
}
