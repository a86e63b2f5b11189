import { cleanUp } from '../support';
import { readOptions } from './options';
import { writeDocument } from './report/document';
import type { Results } from './report/results';
import { rowTable, summaryTable } from './report/tables';
import { runRow } from './rounds';
import { isOurs } from './rows/row';

async function main() {
  const options = readOptions();
  const results: Results = {};
  for (const row of options.chosen) {
    console.log(`\n## ${row.id}\n`);
    const since = performance.now();
    const result = (results[row.id] = await runRow(row, options));
    console.log(`${rowTable(result)}\n(${Math.round((performance.now() - since) / 1000)} s)`);
    if (result.outcomes.some(({ contender, failure }) => failure && isOurs(contender))) process.exitCode = 1;
  }
  console.log(`\n${summaryTable(results)}`);
  if (options.write) await writeDocument(results, options);
}

void main().finally(cleanUp);
