// The child's side of startProcess(): loads a fixture and answers calls to its methods.
require('./register.js');

let methods;

const commands = {
  async start(file, ...args) {
    methods = await require(file).default(...args);
  },
  call: (method, ...args) => methods[method](...args),
  unref: () => void process.channel.unref(),
};

process.on('message', async ({ id, command, args }) => {
  try {
    process.send({ id, value: await commands[command](...args) });
  } catch (error) {
    const { name, message = String(error), stack, key, reason, code } = Object(error);
    process.send({ id, error: { name, message, stack, key, reason, code } });
  }
});
