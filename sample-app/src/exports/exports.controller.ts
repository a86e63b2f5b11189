import { Controller, DefaultValuePipe, Get, ParseBoolPipe, ParseIntPipe, Post, Query } from '@nestjs/common';
import { AtLeastPipe } from '../at-least.pipe';
import { ExportsService, type Export } from './exports.service';

@Controller('exports')
export class ExportsController {
  constructor(private readonly exports: ExportsService) {}

  @Post()
  run(
    @Query('ms', new DefaultValuePipe(5000), ParseIntPipe, new AtLeastPipe(0)) ms: number,
    @Query('blocking', new DefaultValuePipe(false), ParseBoolPipe) blocking: boolean,
    @Query('wait', new DefaultValuePipe(0), ParseIntPipe, new AtLeastPipe(0)) wait: number,
    @Query('lease', new ParseIntPipe({ optional: true }), new AtLeastPipe(1)) lease?: number,
  ): Promise<Export> {
    return this.exports.run({ ms, blocking, wait, lease });
  }

  @Get('latest')
  latest(): Promise<Export | undefined> {
    return this.exports.latest();
  }
}
