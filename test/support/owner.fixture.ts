import { report, startRedis } from '.';

export default (greeting: string) => ({
  greet(name: string) {
    report('greeting');
    return `${greeting}, ${name}`;
  },
  fail() {
    throw new RangeError('on purpose');
  },
  async startFrozenRedis() {
    const redis = await startRedis();
    redis.pause();
    return redis.port;
  },
});
