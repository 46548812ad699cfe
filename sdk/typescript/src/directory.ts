// Packs a local directory, and unpacks a space's, which may be hostile.

import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { lstat, mkdir, readdir, readlink, rename, rm, symlink, utimes, writeFile } from 'node:fs/promises';
import { dirname, join, normalize, parse, sep } from 'node:path';
import { invalid, TooLargeError } from './errors.js';
import { type Entry, encodeHeader, endMarker, entries, padding } from './tar.js';

/** Charged for every entry of a download, so that empty ones are not endless. */
const entryCost = 4096;
const maxSkipped = 1000;

type Exclude = (name: string) => boolean;

export async function* pack(top: string, exclude: Exclude = () => false): AsyncGenerator<Uint8Array> {
  yield* packBelow(top, '', exclude);
  yield endMarker;
}

async function* packBelow(top: string, prefix: string, exclude: Exclude): AsyncGenerator<Uint8Array> {
  for (const child of (await readdir(join(top, prefix))).sort()) {
    const name = prefix + child;
    if (exclude(name)) continue;
    const path = join(top, name);
    const found = await lstat(path);
    const header = (type: Entry['type'], size = 0, target = '') =>
      encodeHeader({
        type,
        size,
        name: Buffer.from(name),
        target: Buffer.from(target),
        mode: found.mode & 0o777,
        mtime: Math.floor(found.mtimeMs / 1000),
      });
    if (found.isSymbolicLink()) {
      yield header('symlink', 0, await readlink(path));
    } else if (found.isDirectory()) {
      yield header('directory');
      yield* packBelow(top, `${name}/`, exclude);
    } else if (found.isFile()) {
      yield header('file', found.size);
      yield* contentOf(path, found.size);
      yield padding(found.size);
    }
  }
}

async function* contentOf(path: string, size: number): AsyncGenerator<Uint8Array> {
  if (size === 0) return;
  let read = 0;
  for await (const piece of createReadStream(path, { end: size - 1 })) {
    read += piece.length;
    yield piece;
  }
  if (read < size) throw invalid(`${path} shrank while it was read; try again`);
}

/** Changes nothing outside `top`, and returns the names that it skipped. */
export async function unpack(archive: AsyncIterable<Uint8Array>, top: string, maxBytes: number): Promise<string[]> {
  await mkdir(top, { recursive: true });
  const unpacker = new Unpacker(top);
  const skipped: string[] = [];
  let remaining = maxBytes;
  for await (const [entry, content] of entries(archive)) {
    remaining -= entry.size + entryCost;
    if (remaining < 0) throw new TooLargeError('TOO_LARGE', `the files pass ${maxBytes} bytes; raise maxBytes`);
    if (!(await unpacker.place(entry, content)) && skipped.length < maxSkipped) skipped.push(entry.name.toString());
  }
  return skipped;
}

function isInside(normalized: string): boolean {
  return parse(normalized).root === '' && !normalized.split(sep).includes('..');
}

class Unpacker {
  readonly #top: string;
  /** The last directory that had no link in its path. No entry replaces a directory, so that stays true. */
  #checked = '.';

  constructor(top: string) {
    this.#top = top;
  }

  /** Returns false for an entry that it skips. */
  async place(entry: Entry, content: AsyncIterable<Uint8Array>): Promise<boolean> {
    // This drops a last slash too, with which lstat would follow a link.
    const name = join(entry.name.toString(), '.');
    if (!isInside(name) || (name === '.' && entry.type !== 'directory')) {
      throw invalid(`the archive's entry ${JSON.stringify(name)} leads outside ${this.#top}`);
    }
    // Normalised, a target climbs only at its start, through real directories.
    // Otherwise "a/.." would climb from wherever the link a leads.
    const target = normalize(entry.target.toString());
    if (!isUtf8(entry.name) || !isUtf8(entry.target)) return false;
    if (entry.type === 'directory') {
      await this.#makeDir(name, entry.mode | 0o700);
    } else if (entry.type === 'file') {
      await this.#replace(name, async (temp) => {
        await writeFile(temp, content, { flag: 'wx', mode: entry.mode });
        if (entry.mtime >= 0) await utimes(temp, entry.mtime, entry.mtime);
      });
    } else if (entry.type === 'symlink' && parse(target).root === '' && isInside(join(dirname(name), target))) {
      await this.#replace(name, (temp) => symlink(target, temp));
    } else {
      return false;
    }
    return true;
  }

  /** Makes sure that it and its parents are directories, and not links to any. */
  async #makeDir(name: string, mode = 0o777): Promise<void> {
    if (name === '.' || name === this.#checked) return;
    await this.#makeDir(dirname(name));
    const path = join(this.#top, name);
    const found = await lstat(path).catch(() => undefined);
    if (!found) await mkdir(path, { mode });
    else if (!found.isDirectory()) throw invalid(`${path} is a file or a link, where a directory is needed`);
    this.#checked = name;
  }

  /** Has `write` make a new entry, and renames that, so that nothing is written through a link of either kind. */
  async #replace(name: string, write: (temp: string) => Promise<void>): Promise<void> {
    await this.#makeDir(dirname(name));
    const temp = join(this.#top, dirname(name), `.spaces-${randomUUID()}`);
    try {
      await write(temp);
      await rename(temp, join(this.#top, name));
    } catch (error) {
      await rm(temp, { force: true });
      throw error;
    }
  }
}
