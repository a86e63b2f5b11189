import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Page, root } from './pages';

/** One line for each relative link whose file or heading is missing. */
export function checkLinks(pages: Page[]) {
  const anchors = new Map(pages.map((page) => [page.path, anchorsOf(page)]));
  return pages.flatMap((page) =>
    linksOf(page).flatMap((link) => {
      const [file, anchor] = link.split('#');
      const target = file ? join(dirname(page.path), file) : page.path;
      if (!existsSync(join(root, target))) return `${page.path}: no such file: ${link}`;
      return anchor && !anchors.get(target)?.includes(anchor) ? `${page.path}: no such heading: ${link}` : [];
    }),
  );
}

export function linksOf({ prose }: Page) {
  const links = [...prose.replace(/`[^`]*`/g, '').matchAll(/\]\(([^)\s]+)/g)].map(([, link]) => link);
  return links.filter((link) => !/^\w+:/.test(link));
}

/** As GitHub makes them. */
function anchorsOf({ prose }: Page) {
  return [...prose.matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}
