import { BadRequestException, Controller, Delete, Get, Param, Query } from '@nestjs/common';
import { LockService, type LockInfo } from 'nestjs-redis-lock';

/** For whoever is on call. It shows keys and hosts and frees locks, so a real shop puts a guard on it. */
@Controller('locks')
export class LocksController {
  constructor(private readonly locks: LockService) {}

  @Get()
  async list(@Query('pattern') pattern?: string): Promise<LockInfo[]> {
    const held: LockInfo[] = [];
    for await (const info of this.locks.list(pattern || '*')) held.push(info);
    return held;
  }

  @Delete(':key')
  async free(@Param('key') key: string, @Query('holderId') holderId?: string): Promise<{ freed: boolean }> {
    if (holderId === '')
      throw new BadRequestException('holderId is empty; leave it out to free every holder');
    return { freed: await this.locks.forceRelease(key, { holderId }) };
  }
}
