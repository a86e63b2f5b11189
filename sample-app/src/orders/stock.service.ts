import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, UnprocessableEntityException } from '@nestjs/common';
import { ShopDatabase } from '../shop.database';
import type { Item } from './cart.pipe';

const PAYMENT_MS = 15;

/** Knows nothing of locks: its callers hold them. */
@Injectable()
export class StockService {
  constructor(private readonly database: ShopDatabase) {}

  async get(sku: string): Promise<Item> {
    return { sku, quantity: (await this.database.read<number>(`stock:${sku}`)) ?? 0 };
  }

  async set({ sku, quantity }: Item): Promise<Item> {
    await this.database.write(`stock:${sku}`, quantity);
    return { sku, quantity };
  }

  /** Reads the stock, takes the payment and writes what is left. Two at once would sell the same piece. */
  async sell(items: Item[]): Promise<{ left: Item[] }> {
    const left = await Promise.all(
      items.map(async ({ sku, quantity }) => ({ sku, quantity: (await this.get(sku)).quantity - quantity })),
    );
    const short = left.find(({ quantity }) => quantity < 0);
    if (short) throw new UnprocessableEntityException(`Not enough ${short.sku} in stock`);
    await sleep(PAYMENT_MS);
    return { left: await Promise.all(left.map((item) => this.set(item))) };
  }
}
