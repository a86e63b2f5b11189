import { Controller, Get } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { WithLock } from 'nestjs-redis-lock';
import { ShopDatabase } from '../shop.database';

export interface Report {
  pid: number;
  at: number;
}

const KEPT = 30;

@Controller('reports')
export class ReportsController {
  constructor(private readonly database: ShopDatabase) {}

  /** Every instance's timer fires. `minHold` keeps out those that fire after this quick job has ended. */
  @Cron('*/2 * * * * *')
  @WithLock('report', { minHold: '1500ms', onBusy: 'skip' })
  async write(): Promise<void> {
    await this.database.append('report-log', { pid: process.pid, at: Date.now() }, KEPT);
  }

  @Get()
  list(): Promise<Report[]> {
    return this.database.entries('report-log');
  }
}
