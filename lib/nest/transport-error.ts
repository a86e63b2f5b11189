import { HttpException, Logger } from '@nestjs/common';
import { optionalRequire } from '@nestjs/core/helpers/optional-require.js';
import { LockError, STANDS_FOR } from '../errors.js';
import { now } from '../runtime/clock.js';

const EXCEPTIONS: Record<string, [packageName: string, className: string] | undefined> = {
  rpc: ['@nestjs/microservices', 'RpcException'],
  ws: ['@nestjs/websockets', 'WsException'],
};

/** gRPC's CANCELLED, INVALID_ARGUMENT, ABORTED, INTERNAL and UNAVAILABLE. */
const GRPC_CODES: Record<number, number> = { 499: 1, 400: 3, 409: 10, 500: 13, 503: 14 };

/**
 * Gives a lock error as the exception that the transport sends to its client. That still passes for the
 * lock error, so `@Catch(LockBusyError)` works as well as `@Catch(HttpException)`.
 */
export async function toTransportError(error: unknown, transport: string): Promise<unknown> {
  if (!(error instanceof LockError) || STANDS_FOR in error) return error;
  const exception = await exceptionFor(error, transport);
  if (!exception) return error;
  if (error.statusCode >= 500) log(error);

  const { key, statusCode, reason, result } = error as LockError & { reason?: unknown; result?: unknown };
  const fields = { key, statusCode, reason, result, cause: error.cause ?? error };
  for (const [name, value] of [...Object.entries(fields), [STANDS_FOR, error] as const]) {
    Object.defineProperty(exception, name, { value, enumerable: false, configurable: true, writable: true });
  }
  return exception;
}

async function exceptionFor(
  { name, message, statusCode }: LockError,
  transport: string,
): Promise<Error | undefined> {
  const body = { statusCode, error: name, message };
  const source = EXCEPTIONS[transport];
  if (!source) {
    const exception = new HttpException(body, statusCode);
    return transport === 'graphql'
      ? Object.assign(exception, { extensions: { statusCode, error: name } })
      : exception;
  }
  // Through Nest, which has these packages as optional peers and loads them in its own module format.
  const Exception = (await optionalRequire(source[0]))[source[1]];
  const code = transport === 'rpc' ? { code: GRPC_CODES[statusCode] } : {};
  return Exception && new Exception({ status: 'error', ...body, ...code });
}

const logger = new Logger('RedisLock');
let lastOutage = { cause: '', time: 0 };

/** Nest logs none of a transport's own exceptions, and the client is told neither key nor cause. */
function log({ name, message, key, cause, stack }: LockError): void {
  if (cause instanceof Error) {
    // An outage fails every request in the same way.
    if (cause.message === lastOutage.cause && now() < lastOutage.time + 60_000) return;
    lastOutage = { cause: cause.message, time: now() };
  }
  const why = cause instanceof Error ? `: ${cause.message}` : '';
  logger.error(`${name} for ${JSON.stringify(key)}: ${message}${why}`, stack);
}
