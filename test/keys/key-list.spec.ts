import fc from 'fast-check';
import { LockKeyError } from '../../lib/errors';
import { toKeys } from '../../lib/keys/key-list';

describe('a list of keys', () => {
  it('comes out the same in any order and with any repeats', () => {
    const keys = fc.array(fc.string({ minLength: 1, unit: 'binary' }), { minLength: 1 });
    const property = fc.property(keys, (list) => {
      expect(toKeys([...list.toReversed(), ...list])).toEqual(toKeys(list));
      expect(toKeys(list)).toEqual([...new Set(list)].sort());
    });
    fc.assert(property, { seed: 5, numRuns: 200 });
  });

  it('counts keys that reach Redis as the same bytes as one', () => {
    expect(toKeys(['a\ud800', 'a\udc00', 'a\ufffd'])).toEqual(['a\ufffd']);
  });

  it('allows 1,024 bytes and 1,000 keys, and no more', () => {
    const many = Array.from({ length: 1000 }, (_, index) => `k${index}`);
    expect(toKeys('é'.repeat(512))).toHaveLength(1);
    expect(toKeys([...many, ...many])).toHaveLength(1000);
    expect(() => toKeys('订'.repeat(342))).toThrow('at most 1024 bytes');
    expect(() => toKeys([...many, 'more'])).toThrow('at most 1000 keys');
  });

  it.each([[''], [undefined], [7], [[]], [['a', null]], [[['a']]], [{}]])('refuses %p', (keys) => {
    expect(() => toKeys(keys)).toThrow(LockKeyError);
  });
});
