// `npm run test:docs`: compiles the examples of the Markdown pages, and follows their relative links.
import { checkExamples } from './examples';
import { checkLinks, linksOf } from './links';
import { readPages } from './pages';

const pages = readPages();
const faults = [...checkLinks(pages), ...checkExamples(pages)];
const [examples, links] = [pages.flatMap((page) => page.examples), pages.flatMap(linksOf)];

for (const fault of faults) console.error(fault);
console.log(
  `${pages.length} pages, ${examples.length} examples, ${links.length} links: ${faults.length} faults`,
);
if (faults.length > 0 || examples.length === 0) process.exitCode = 1;
