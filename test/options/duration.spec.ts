import fc from 'fast-check';
import { parseDuration } from '../../lib/options/duration';

const seeded = { seed: 7, numRuns: 500 };
const units = Object.entries({ ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 });
const spaces = fc.constantFrom('', ' ', '\t', ' \n');

describe('durations', () => {
  it('reads every unit, in any letter case and with spaces', () => {
    const parts = [fc.nat(3650), fc.constantFrom(...units), fc.boolean(), spaces] as const;
    const property = fc.property(...parts, (count, [unit, ms], upper, space) => {
      const text = `${space}${count}${space}${upper ? unit.toUpperCase() : unit}${space}`;
      expect(parseDuration('wait', text)).toBe(count * ms);
    });
    fc.assert(property, seeded);
  });

  it('reads decimal seconds without a rounding error', () => {
    const property = fc.property(fc.nat(10_000_000), (ms) => {
      expect(parseDuration('wait', `${(ms / 1000).toFixed(3)}s`)).toBe(ms);
    });
    fc.assert(property, seeded);
  });

  it('gives whole milliseconds in range, or an error that names the option', () => {
    const property = fc.property(fc.oneof(fc.anything(), fc.double()), (value) => {
      let ms: number;
      try {
        ms = parseDuration('lease', value, { min: 1 });
      } catch (error) {
        return void expect((error as Error).message).toContain('"lease"');
      }
      expect(Number.isSafeInteger(ms) && ms >= 1).toBe(true);
    });
    fc.assert(property, seeded);
  });

  it.each([
    [0.1, 1],
    ['1.2', 2],
    ['5000', 5000],
    [-0, 0],
    ['30d', 2_592_000_000],
  ])('reads %p as %p', (value, ms) => expect(parseDuration('wait', value)).toBe(ms));

  it.each([-1, -0.5, NaN, '', ' ', 's', '-1s', '1w', '1s2', '0x10', '4000d', '9'.repeat(400), true, [1], {}])(
    'refuses %p',
    (value) => expect(() => parseDuration('wait', value, { infinite: true })).toThrow(/"wait" must be/),
  );

  it.each([Infinity, 'Infinity', ' infinity '])('takes %p only where no limit makes sense', (value) => {
    expect(parseDuration('wait', value, { infinite: true })).toBe(Infinity);
    expect(() => parseDuration('lease', value)).toThrow('"lease"');
  });
});
