import { cluster, proxied, quorum, replicated, single } from '../deployments';
import { handOff } from '../measures/hand-off';
import { http } from '../measures/http';
import { held, waiters } from '../measures/scale';
import { survival } from '../measures/survival';
import { throughput } from '../measures/throughput';
import { bothWays, pipelined, type Ratio, type Row } from './row';

const PEERS = ['redis-semaphore', 'redlock4', 'redlock5', 'murlock', 'node-redisson'];
const PIPELINED = pipelined('redis-semaphore', 'redlock4', 'redlock5');
const MANY = { callers: 256 };
const HOT = { callers: 8, hot: true };
/** Rounds for a row whose distance from its target is within the noise of three. */
const CLOSE_CALL = 9;
const twice = (title: string): Ratio[] => [{ title, metric: 'rate', must: 2 }];

const holding = { measure: held({ skip: 0.5, periods: 2 }), size: 50_000 };

/** To keep the run short, later rows have the peers that do best on `distinct` or `hot`. */
export const ROWS: Row[] = [
  {
    id: 'distinct',
    contenders: [
      'ours',
      'redis-semaphore',
      ...pipelined('redis-semaphore', 'redlock4', 'redlock5', 'node-redisson'),
      'murlock',
    ],
    measure: throughput(MANY),
    ratios: [{ title: '256 callers, distinct keys', metric: 'rate', must: 2, aim: 3 }],
  },
  {
    id: 'hot',
    contenders: ['ours', 'ours+fair', ...PEERS, 'node-redisson+streams', ...pipelined('redis-semaphore')],
    measure: throughput(HOT, { processes: 4 }),
    ratios: [
      { title: 'One hot key', metric: 'rate', must: 2, aim: 3 },
      { title: 'One hot key', metric: 'p99Wait', must: 5, aim: 10 },
      { title: 'One hot key, fair', metric: 'rate', contender: 'ours+fair' },
      { title: 'One hot key, fair', metric: 'p99Wait', contender: 'ours+fair' },
    ],
  },
  {
    id: 'hand-off',
    contenders: ['ours', 'redis-semaphore', 'node-redisson', 'node-redisson+streams'],
    measure: handOff,
    ratios: [{ title: 'Hand-off between processes', metric: 'handOff', must: 1, aim: 2 }],
  },
  {
    id: 'held',
    ...holding,
    contenders: ['ours', ...pipelined('redis-semaphore', 'redlock5', 'node-redisson')],
    setup: { lease: 6000, renewEvery: 2000 },
    ratios: [{ title: '50,000 held locks', metric: 'nodeLoad', must: 3, aim: 10 }],
  },
  {
    id: 'one-caller',
    contenders: ['ours', ...PEERS, 'hand-made'],
    measure: throughput({ callers: 1 }),
    ratios: [{ title: 'One caller', metric: 'rate', must: 0.85, aim: 'hand-made' }],
  },
  {
    id: 'held-own-pace',
    ...holding,
    contenders: ['ours', ...pipelined('redis-semaphore')],
    setup: { lease: 6000, renewEvery: 'default' },
    rounds: 1,
    ratios: [{ title: '50,000 held locks, peer renews less often', metric: 'nodeLoad' }],
  },
  {
    id: 'styles',
    contenders: ['ours', 'ours+withLock', 'ours+acquire', 'ours+nested'],
    measure: throughput(MANY),
  },
  {
    id: 'telemetry',
    contenders: ['ours', 'ours+events', 'ours+metrics', 'ours+metrics+spans'],
    measure: throughput(MANY),
  },
  {
    id: 'http',
    contenders: ['ours', 'no-lock', 'murlock', ...pipelined('redis-semaphore')],
    measure: http,
    ratios: [{ title: 'An HTTP route', metric: 'requests' }],
  },
  {
    id: 'delay',
    contenders: ['ours', ...bothWays('redis-semaphore'), ...pipelined('redlock5')],
    deploy: proxied(single),
    measure: throughput(MANY, { delay: 1 }),
    ratios: [{ title: '1 ms delay, distinct keys', metric: 'rate' }],
  },
  {
    id: 'delay-hot',
    contenders: ['ours', 'redis-semaphore', 'node-redisson+streams'],
    deploy: proxied(single),
    measure: throughput(HOT, { processes: 4, delay: 1 }),
    ratios: [{ title: '1 ms delay, one hot key', metric: 'rate' }],
  },
  {
    id: 'many-waiters',
    contenders: ['ours@1000', 'ours@10000', 'ours+fair@1000', 'ours+fair@10000'],
    measure: waiters,
    rounds: 1,
  },
  {
    id: 'many-held',
    contenders: ['ours@50000', 'ours@500000'],
    measure: held({ skip: 0.2, periods: 1 }),
    rounds: 1,
  },
  {
    id: 'watchdog',
    contenders: ['ours', 'hand-made', 'hand-made+interval', 'hand-made+shadow-key', ...PEERS],
    setup: { lease: 1500, renewEvery: 500 },
    measure: survival,
    rounds: 1,
  },
  {
    id: 'cluster',
    rounds: CLOSE_CALL,
    contenders: ['ours', ...PIPELINED],
    deploy: cluster,
    measure: throughput(MANY),
    ratios: twice('Cluster, distinct keys'),
  },
  {
    id: 'replica',
    rounds: CLOSE_CALL,
    contenders: ['ours', ...PIPELINED],
    deploy: replicated,
    measure: throughput(MANY),
    ratios: twice('Primary and replica, distinct keys'),
  },
  {
    id: 'permits',
    contenders: ['ours', ...pipelined('redis-semaphore')],
    setup: { permits: 4 },
    measure: throughput(MANY),
    ratios: twice('Four permits, distinct keys'),
  },
  {
    id: 'permits-hot',
    rounds: CLOSE_CALL,
    contenders: ['ours', ...bothWays('redis-semaphore')],
    setup: { permits: 4 },
    measure: throughput(HOT, { processes: 4 }),
    ratios: twice('Four permits, one hot key'),
  },
  {
    id: 'permits-wide',
    contenders: ['ours', ...bothWays('redis-semaphore')],
    setup: { permits: 16 },
    measure: throughput(HOT, { processes: 4 }),
    ratios: [
      { title: 'Sixteen permits, one hot key', metric: 'rate' },
      { title: 'Sixteen permits, one hot key', metric: 'p99Wait' },
    ],
  },
  {
    id: 'several-keys',
    rounds: CLOSE_CALL,
    contenders: ['ours', ...PIPELINED],
    measure: throughput({ ...MANY, keysPerLock: 3 }),
    ratios: twice('Three keys per lock'),
  },
  {
    id: 'many-keys',
    contenders: ['ours', ...pipelined('redlock4', 'redlock5')],
    measure: throughput({ ...MANY, keysPerLock: 20 }),
    ratios: [{ title: 'Twenty keys per lock', metric: 'rate' }],
  },
  {
    id: 'quorum',
    contenders: ['ours', ...PIPELINED],
    deploy: quorum,
    measure: throughput(MANY),
    ratios: twice('Quorum of three'),
  },
  {
    id: 'quorum-hung',
    contenders: ['ours', ...pipelined('redlock5')],
    deploy: proxied(quorum),
    measure: throughput(MANY, { hungServer: true }),
    ratios: [{ title: 'Quorum of three, one hung', metric: 'rate' }],
  },
];
