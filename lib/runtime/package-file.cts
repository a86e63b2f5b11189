// CommonJS in both builds, because that is the one way for both to learn where they are.
import fs = require('node:fs');
import path = require('node:path');

/** The path of a file that ships beside the code: the Lua scripts and the thread's entry. */
function packageFile(name: string): string {
  const file = typeof __dirname === 'string' ? path.join(__dirname, '..', name) : '';
  if (!fs.existsSync(file)) {
    throw new Error(
      `nestjs-redis-lock cannot find its file ${name}. It cannot be bundled: ` +
        'mark nestjs-redis-lock as external in the bundler, and ship it in node_modules.',
    );
  }
  return file;
}

export = packageFile;
