// A `watchdog.clientFile` that the test steers through a JSON file, named by the environment.
const { readFileSync } = require('node:fs');
const { Redis } = require('ioredis');

module.exports = () => {
  const { url, clockJump } = JSON.parse(readFileSync(process.env.LOCK_TEST_CLIENT, 'utf8'));
  const realNow = Date.now;
  let sign = 1;
  const jump = (shift) => (Date.now = () => realNow() + shift);
  if (clockJump) setInterval(() => jump((sign = -sign) * clockJump), 500);
  return new Redis(url, { lazyConnect: true });
};
