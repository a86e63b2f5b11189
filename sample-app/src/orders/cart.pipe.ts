import { BadRequestException, type PipeTransform } from '@nestjs/common';

export interface Item {
  sku: string;
  quantity: number;
}

/** Checks a cart's items, and adds up those that name the same SKU. */
export class CartPipe implements PipeTransform<unknown, Item[]> {
  transform(items: unknown): Item[] {
    if (!Array.isArray(items) || !items.every(isItem)) {
      throw new BadRequestException('items must be a list such as [{ "sku": "tea", "quantity": 2 }]');
    }
    const totals = new Map<string, number>();
    for (const { sku, quantity } of items) totals.set(sku, (totals.get(sku) ?? 0) + quantity);
    return Array.from(totals, ([sku, quantity]) => ({ sku, quantity }));
  }
}

function isItem(item: Partial<Item> | null): item is Item {
  return typeof item?.sku === 'string' && Number.isSafeInteger(item.quantity) && item.quantity! > 0;
}
