import { Body, Controller, Get, Param, ParseIntPipe, Post, Put } from '@nestjs/common';
import { WithLock } from 'nestjs-redis-lock';
import { AtLeastPipe } from '../at-least.pipe';
import { CartPipe, type Item } from './cart.pipe';
import { StockService } from './stock.service';

@Controller()
export class OrdersController {
  constructor(private readonly stock: StockService) {}

  @Post('orders/:sku')
  @WithLock('stock:<sku>')
  order(@Param('sku') sku: string): Promise<{ left: Item[] }> {
    return this.stock.sell([{ sku, quantity: 1 }]);
  }

  /** The same without the lock, to show what goes wrong. */
  @Post('unlocked-orders/:sku')
  orderUnlocked(@Param('sku') sku: string): Promise<{ left: Item[] }> {
    return this.stock.sell([{ sku, quantity: 1 }]);
  }

  /** One key for each SKU, all or none. Carts that list them in opposite orders do not deadlock. */
  @Post('carts')
  @WithLock('stock:<items.sku>')
  checkOut(@Body('items', CartPipe) items: Item[]): Promise<{ left: Item[] }> {
    return this.stock.sell(items);
  }

  @Put('stock/:sku/:quantity')
  @WithLock('stock:<sku>')
  restock(
    @Param('sku') sku: string,
    @Param('quantity', ParseIntPipe, new AtLeastPipe(0)) quantity: number,
  ): Promise<Item> {
    return this.stock.set({ sku, quantity });
  }

  @Get('stock/:sku')
  show(@Param('sku') sku: string): Promise<Item> {
    return this.stock.get(sku);
  }
}
