import fc from 'fast-check';
import { Alarms, type Alarm } from '../../lib/runtime/alarms';
import { now } from '../../lib/runtime/clock';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

const alarmOf = (ring: () => void): Alarm => ({ alarmAt: Infinity, alarmIndex: -1, ring });

describe('Alarms', () => {
  it('rings exactly what is due, in order and on one timer, after any sets and clears', () => {
    const step = fc.tuple(
      fc.constantFrom('set', 'set', 'set', 'clear', 'never', 'pass'),
      fc.nat(30),
      fc.nat(200),
    );
    const property = fc.property(fc.array(step, { maxLength: 150, size: 'max' }), (steps) => {
      const [alarms, model] = [new Alarms(), new Map<number, number>()];
      const all = Array.from({ length: 31 }, (_, id) =>
        alarmOf(() => {
          expect(model.get(id)).toBe(Math.min(...model.values()));
          expect(model.get(id)).toBeLessThanOrEqual(now());
          model.delete(id);
        }),
      );
      for (const [action, id, ms] of [...steps, ['pass', 0, 2010] as const]) {
        if (action === 'pass') {
          jest.advanceTimersByTime(ms / 10);
          expect(Math.min(...model.values())).toBeGreaterThan(now() - 1.001);
        } else if (action === 'set') {
          alarms.set(all[id], model.set(id, now() + ms).get(id)!);
        } else {
          model.delete(id);
          if (action === 'clear') alarms.clear(all[id]);
          else alarms.set(all[id], Infinity);
        }
        expect(jest.getTimerCount()).toBeLessThanOrEqual(1);
      }
      alarms.close();
      expect([model.size, jest.getTimerCount()]).toEqual([0, 0]);
    });
    fc.assert(property, { seed: 4, numRuns: 60 });
  });

  it('lets a ringing alarm set itself again and clear another that is due', () => {
    const [alarms, second] = [new Alarms(), alarmOf(jest.fn())];
    const first = alarmOf(jest.fn(() => (alarms.clear(second), alarms.set(first, now() + 10))));
    alarms.set(first, now() + 10);
    alarms.set(second, now() + 10);
    jest.advanceTimersByTime(35);
    expect(first.ring).toHaveBeenCalledTimes(3);
    expect(second.ring).not.toHaveBeenCalled();
  });

  it('does not ring early past the longest delay of a timer', () => {
    const [alarm, day] = [alarmOf(jest.fn()), 86_400_000];
    new Alarms().set(alarm, now() + 30 * day);
    jest.advanceTimersByTime(29 * day);
    expect(alarm.ring).not.toHaveBeenCalled();
    jest.advanceTimersByTime(2 * day);
    expect(alarm.ring).toHaveBeenCalledTimes(1);
  });
});
