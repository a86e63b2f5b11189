import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Logger } from '@nestjs/common';
import { LockService, type Lock } from 'nestjs-redis-lock';
import { ShopDatabase } from '../shop.database';

export interface ExportRequest {
  /** How long the work takes. */
  ms: number;
  /** Work that never yields to the event loop. */
  blocking: boolean;
  /** How long to wait for a running export, in milliseconds. */
  wait: number;
  /** A fixed lease in place of the watchdog's renewals, in milliseconds. */
  lease?: number;
}

export interface Export {
  pid: number;
  startedAt: number;
  fencingToken: number;
}

@Injectable()
export class ExportsService {
  private readonly logger = new Logger(ExportsService.name);

  constructor(
    private readonly locks: LockService,
    private readonly database: ShopDatabase,
  ) {}

  /** One export at a time in the whole fleet, however long it takes. */
  run(request: ExportRequest): Promise<Export> {
    const { wait, lease } = request;
    return this.locks.withLock('export', (lock) => this.build(request, lock), { wait, lease });
  }

  latest(): Promise<Export | undefined> {
    return this.database.read('export');
  }

  private async build({ ms, blocking }: ExportRequest, { fencingToken }: Lock): Promise<Export> {
    const result = { pid: process.pid, startedAt: Date.now(), fencingToken };

    // Stands for work that `lock.signal` cannot interrupt. Only the fenced write stops it after a loss.
    if (blocking) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
    else await sleep(ms);

    const written = await this.database.writeFenced('export', result, fencingToken);
    if (!written) this.logger.warn('Dropped an export: a later holder has written its own');
    return result;
  }
}
