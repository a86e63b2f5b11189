import fc from 'fast-check';
import { Backlog } from '../../lib/store/redis/backlog';

it('a backlog gives every operation once and in order, in flights of a bounded size', () => {
  const step = fc.record({
    add: fc.nat(700),
    perKey: fc.integer({ min: 1, max: 300 }),
    inFlight: fc.nat(2000),
    takes: fc.nat(4),
    isRewound: fc.boolean(),
  });
  const property = fc.property(fc.array(step), (steps) => {
    const backlog = new Backlog();
    const taken: any[] = [];
    let added = 0;
    for (const { add, perKey, inFlight, takes, isRewound } of steps) {
      for (let i = 0; i < add; i++) backlog.add({ key: `${Math.floor(i / perKey)}`, place: added++ } as any);
      for (let i = 0; i < takes; i++) {
        const flight = backlog.take(backlog.flightSize(inFlight));
        expect(flight.length).toBeLessThanOrEqual(256);
        if (isRewound && i === 0) backlog.putBack(flight);
        else taken.push(...flight);
      }
      expect(backlog.size).toBe(added - taken.length);
    }
    const all = [...taken, ...backlog.takeAll()];
    expect([all.length, all.every(({ place }, index) => place === index)]).toEqual([added, true]);
  });
  fc.assert(property, { seed: 3, numRuns: 100 });
});
