const { checkServerIdentity } = require('node:tls');
const { Redis } = require('ioredis');

module.exports = () => {
  const options = JSON.parse(process.env.CONTRACT_REDIS);
  // The certificate is checked against this name, so the connection fails without the callback.
  const tls = {
    ...options.tls,
    servername: 'not-in-the-certificate',
    checkServerIdentity: (_, certificate) => checkServerIdentity('localhost', certificate),
  };
  return new Redis({ ...options, tls, lazyConnect: true });
};
