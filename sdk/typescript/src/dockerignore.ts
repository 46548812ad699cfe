// Reads a .dockerignore as Docker does.

import { existsSync, lstatSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { invalid, messageOf } from './errors.js';

const wildcards: Record<string, string> = { '**': '.*', '**/': '(.*/)?', '*': '[^/]*', '?': '[^/]' };
const wildcard = /[*?[\\]/;

function translate(token: string, offset: number, pattern: string): string {
  const rest = pattern.slice(offset + token.length);
  if (token === '**' && rest !== '' && (offset > 0 || wildcard.test(rest))) return '(.*/)?';
  if (token.length > 2 && token.startsWith('[')) return token;
  return wildcards[token] ?? `\\u{${[...token].at(-1)?.codePointAt(0)?.toString(16)}}`;
}

class Pattern {
  readonly keeps: boolean;
  readonly regex: RegExp;
  readonly #text: string;

  constructor(line: string) {
    this.keeps = line.startsWith('!');
    this.#text = posix.normalize(line.slice(Number(this.keeps)).trim()).replace(/^\/|\/$/g, '');
    this.regex = new RegExp(`^${this.#text.replace(/\*\*\/?|\[.+?\]|\\?./gu, translate)}(/.*)?$`, 'su');
  }

  /** Goes by the text before the first wildcard. */
  mayKeepBelow(directory: string): boolean {
    const [start = ''] = this.#text.split(wildcard);
    const reaches = this.#text.includes('/', start.length) || this.#text.includes('**');
    return this.keeps && (start.startsWith(`${directory}/`) || (reaches && `${directory}/`.startsWith(start)));
  }
}

/** Returns a test for the entries of a build's context that stay on this machine. */
export async function readIgnoreFile(top: string, dockerfile: string): Promise<(name: string) => boolean> {
  const own = `${dockerfile}.dockerignore`;
  const file = existsSync(join(top, own)) ? own : '.dockerignore';
  const bytes = existsSync(join(top, file)) ? await readFile(join(top, file)) : undefined;
  let patterns: Pattern[];
  try {
    const lines = new TextDecoder('utf-8', { fatal: true }).decode(bytes).split(/[\r\n]/);
    // The server needs the last two, and keeps them from COPY if they are listed.
    patterns = [...lines.filter((line) => !line.startsWith('#') && line.trim() !== ''), `!${file}`, `!${dockerfile}`]
      .map((line) => new Pattern(line.trim()))
      .reverse();
  } catch (error) {
    throw invalid(`${file} must hold patterns in UTF-8: ${messageOf(error)}`);
  }
  return (name) => {
    if (patterns.find((pattern) => pattern.regex.test(name))?.keeps !== false) return false;
    return !(patterns.some((pattern) => pattern.mayKeepBelow(name)) && lstatSync(join(top, name)).isDirectory());
  };
}
