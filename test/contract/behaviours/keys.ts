import { aborted } from '../../support';
import { busy, crowd, expectGrowing, isFree, lost, overlapMeter, waiters, type Behaviour } from '../scene';

const ODD_KEYS = [
  'a{b',
  'a{}b',
  'a}b',
  '{a}b',
  'a{}b}',
  '订单:1',
  '🔒 "x"\\\n\0',
  '*?[a]',
  'ÿ',
  'x'.repeat(1000),
];

export function keys(it: Behaviour) {
  it('takes several keys, all or none', async ({ a, b, key }) => {
    const [x, y, z] = ['x', 'y', 'z'].map((name) => key + name);
    const lock = await a.acquire(y);
    await expect(b.acquire([z, y, x], { wait: 50 })).rejects.toMatchObject(busy);
    expect(await a.withLock([x, z], () => 'in')).toBe('in');

    await lock.release();
    await b.withLock([z, y, x, z], async (all) => {
      expect(all.keys).toEqual([x, y, z]);
      for (const one of all.keys) expect(await isFree(a, one)).toBe(false);
    });
  });

  it('never deadlocks on keys named in opposite orders', async ({ a, b, key }) => {
    const list = ['x', 'y', 'z'].map((name) => key + name);
    const meter = overlapMeter();
    await crowd([a, b], 12, (locks) => locks.withLock(locks === a ? list : list.toReversed(), meter.work));
    expect(meter).toMatchObject({ most: 1, tokens: { length: 12 } });
    expectGrowing(meter.tokens);
  });

  it('keeps tokens growing for each key, alone or in a list', async ({ a, b, key }) => {
    const tokenOf = (locks: typeof a, keys: string[]) => locks.withLock(keys, (lock) => lock.fencingToken);
    const [x, y] = [`${key}x`, `${key}y`];
    for (const one of [x, y]) {
      expectGrowing([await tokenOf(a, [one]), await tokenOf(b, [x, y]), await tokenOf(a, [one])]);
    }
  });

  it('loses a list with any one of its keys', async ({ b, brief, key, remove }) => {
    const list = [`${key}x`, `${key}y`];
    const lock = await brief.acquire(list);
    await remove(list[1]);
    expect(await aborted(lock.signal)).toMatchObject(lost('taken'));
    expect(await lock.release()).toBe(false);
    expect(await b.withLock(list, () => 'in')).toBe('in');
  });

  for (const odd of ODD_KEYS) {
    it(`locks, queues and wakes on the key ${JSON.stringify(odd.slice(0, 12))}`, async ({ a, b, key }) => {
      const lock = await a.acquire(key + odd);
      const waiter = b.withLock(key + odd, (next) => next.key);
      await waiters(a, key + odd);
      await lock.release();
      expect(await waiter).toBe(key + odd);
    });
  }
}
