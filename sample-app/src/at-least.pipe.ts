import { BadRequestException, type ArgumentMetadata, type PipeTransform } from '@nestjs/common';

/** Follows `ParseIntPipe`. */
export class AtLeastPipe implements PipeTransform<number | undefined> {
  constructor(private readonly min: number) {}

  transform(value: number | undefined, { data: name }: ArgumentMetadata): number | undefined {
    if (value !== undefined && value < this.min) {
      throw new BadRequestException(`${name} must be at least ${this.min}`);
    }
    return value;
  }
}
