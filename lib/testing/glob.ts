const PART = /\*+|\?|\[(\^?)((?:\\.|[^\]])*)\]?|\\?(.)/gs;
const MEMBER = /\\(.)|(.)-(.)|(.)/gs;

/** Matches as Redis's SCAN does: byte by byte, with `*`, `?`, `[a-z]`, `[^a]` and `\`. */
export function globMatcher(pattern: string): (key: string) => boolean {
  const source = bytesOf(pattern).replace(PART, (part, not: string, members?: string, literal?: string) => {
    if (literal !== undefined) return escape(literal);
    if (members !== undefined) return `[${not}${members.replace(MEMBER, member)}]`;
    return part === '?' ? '.' : '.*';
  });
  const expression = new RegExp(`^${source}$`, 's');
  return (key) => expression.test(bytesOf(key));
}

function member(_: string, escaped?: string, from?: string, to?: string, plain?: string): string {
  return from && to ? [from, to].map(escape).sort().join('-') : escape(escaped ?? plain!);
}

function escape(byte: string): string {
  return `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;
}

function bytesOf(text: string): string {
  return Buffer.from(text).toString('latin1');
}
