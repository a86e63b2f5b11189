// `npm run start:dev`: leaves one instance of the shop running, until Ctrl+C.
import { once } from 'node:events';
import { runScript } from '../../test/support';
import { redisUrl, spawnShop } from './shop';

async function main(): Promise<void> {
  const PORT = process.env.PORT?.trim() || '3000';
  const shop = spawnShop({ REDIS_URL: await redisUrl(), PORT }, 'inherit');
  const url = `http://127.0.0.1:${PORT}`;
  console.log(`Try these, and stop with Ctrl+C:
  curl -X PUT  ${url}/stock/tea/5
  curl -X POST ${url}/orders/tea
  curl ${url}/carts -H 'content-type: application/json' -d '{"items":[{"sku":"tea","quantity":2}]}'
  curl -X POST '${url}/exports?ms=10000'    # a second one meanwhile gets 409
  curl ${url}/reports
  curl ${url}/locks    # and /health, /metrics
`);
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => shop.kill(signal));
  const [code] = (await once(shop, 'exit')) as [number | null];
  process.exitCode = code ?? 0;
}

runScript(main);
