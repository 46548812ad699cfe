// Writes and reads the tar format of POSIX (ustar, with pax headers for what that cannot hold).

import { ConnectionError } from './errors.js';

export interface Entry {
  type: 'file' | 'directory' | 'symlink' | 'other';
  /** Names are bytes on Linux, and need not be UTF-8. */
  name: Buffer;
  target: Buffer;
  mode: number;
  size: number;
  /** In seconds. */
  mtime: number;
}

const block = 512;
const maxPaxBytes = 1 << 20;
const maxOctal = 8 ** 11 - 1;
const flags = { file: '0', directory: '5', symlink: '2', other: '6' } as const;

/** The offset and the length of each field of a header. */
const fields = {
  name: [0, 100],
  mode: [100, 8],
  size: [124, 12],
  mtime: [136, 12],
  checksum: [148, 8],
  flag: [156, 1],
  target: [157, 100],
  magic: [257, 8],
  prefix: [345, 155],
} as const;

function field(header: Buffer, name: keyof typeof fields): Buffer {
  const [offset, length] = fields[name];
  return header.subarray(offset, offset + length);
}

/** The sum of a header's bytes, with spaces in place of its checksum. */
function checksum(header: Buffer): number {
  const sum = (bytes: Buffer) => bytes.reduce((total, byte) => total + byte, 0);
  return sum(header) - sum(field(header, 'checksum')) + sum(Buffer.alloc(8, ' '));
}

export const endMarker = Buffer.alloc(2 * block);

/** What follows content of that size. */
export function padding(size: number): Buffer {
  return Buffer.alloc((block - (size % block)) % block);
}

/** What precedes an entry's content. */
export function encodeHeader(entry: Entry): Buffer {
  const records = Buffer.concat([
    ...(entry.name.length > 100 ? [paxRecord('path', entry.name)] : []),
    ...(entry.target.length > 100 ? [paxRecord('linkpath', entry.target)] : []),
    ...(entry.size > maxOctal ? [paxRecord('size', Buffer.from(String(entry.size)))] : []),
  ]);
  const own = ustarHeader(entry, flags[entry.type]);
  if (records.length === 0) return own;
  return Buffer.concat([ustarHeader({ ...entry, size: records.length }, 'x'), records, padding(records.length), own]);
}

function ustarHeader(entry: Entry, flag: string): Buffer {
  const header = Buffer.alloc(block);
  const writeOctal = (name: keyof typeof fields, value: number) => {
    const digits = Math.max(0, Math.min(value, maxOctal)).toString(8);
    field(header, name).write(digits.padStart(fields[name][1] - 1, '0'));
  };
  entry.name.copy(field(header, 'name'));
  entry.target.copy(field(header, 'target'));
  field(header, 'flag').write(flag);
  field(header, 'magic').write('ustar\x0000');
  for (const name of ['mode', 'size', 'mtime'] as const) writeOctal(name, entry[name]);
  writeOctal('checksum', checksum(header));
  return header;
}

/** A record begins with its own length, whose digits count too. */
function paxRecord(key: string, value: Buffer): Buffer {
  const rest = ` ${key}=\n`.length + value.length;
  const length = rest + String(rest + String(rest).length).length;
  return Buffer.concat([Buffer.from(`${length} ${key}=`), value, Buffer.from('\n')]);
}

function damaged(): ConnectionError {
  return new ConnectionError('UNEXPECTED_ANSWER', 'the archive is damaged or cut off; download it again');
}

/** Gives a stream's bytes in the amounts that are asked for. */
class Source {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #unread: Uint8Array = new Uint8Array();

  constructor(chunks: AsyncIterable<Uint8Array>) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  /** Returns at least one byte, and at most that many. */
  async some(most: number): Promise<Uint8Array> {
    while (this.#unread.length === 0) {
      const next = await this.#chunks.next();
      if (next.done) throw damaged();
      this.#unread = next.value;
    }
    const piece = this.#unread.subarray(0, most);
    this.#unread = this.#unread.subarray(piece.length);
    return piece;
  }

  async exactly(size: number): Promise<Buffer> {
    const whole = Buffer.alloc(size);
    for (let filled = 0; filled < size; ) {
      const piece = await this.some(size - filled);
      whole.set(piece, filled);
      filled += piece.length;
    }
    return whole;
  }

  /** Reads on to the end, where the stream may fail. */
  async drain(): Promise<void> {
    while (!(await this.#chunks.next()).done);
  }
}

/** Yields each entry with its content, which is valid until the next. */
export async function* entries(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<[Entry, AsyncIterable<Uint8Array>]> {
  const source = new Source(chunks);
  for (let pax = new Map<string, Buffer>(); ; ) {
    const header = await source.exactly(block);
    if (header.every((byte) => byte === 0)) return source.drain();
    const entry = decodeHeader(header, pax);
    let left = entry.size;
    if (field(header, 'flag').toString() === 'x') {
      if (left > maxPaxBytes) throw damaged();
      pax = decodePax(await source.exactly(left));
    } else {
      const content = async function* () {
        while (left > 0) {
          const piece = await source.some(left);
          left -= piece.length;
          yield piece;
        }
      };
      yield [entry, content()];
      for await (const _ of content());
      pax = new Map();
    }
    await source.exactly(padding(entry.size).length);
  }
}

function decodeHeader(header: Buffer, pax: Map<string, Buffer>): Entry {
  const text = (name: keyof typeof fields) => {
    const bytes = field(header, name);
    return bytes.includes(0) ? bytes.subarray(0, bytes.indexOf(0)) : bytes;
  };
  const number = (name: keyof typeof fields) => {
    const decimal = pax.get(name);
    return decimal ? Number(decimal.toString()) : Number.parseInt(text(name).toString(), 8);
  };
  const size = number('size');
  if (number('checksum') !== checksum(header) || !Number.isSafeInteger(size) || size < 0) throw damaged();
  const prefix = text('prefix');
  const flag = field(header, 'flag').toString();
  return {
    type: (['file', 'directory', 'symlink'] as const).find((type) => flags[type] === flag) ?? 'other',
    name: pax.get('path') ?? Buffer.concat([prefix, Buffer.from(prefix.length > 0 ? '/' : ''), text('name')]),
    target: pax.get('linkpath') ?? text('target'),
    mode: number('mode') & 0o777,
    size,
    mtime: number('mtime'),
  };
}

function decodePax(records: Buffer): Map<string, Buffer> {
  const values = new Map<string, Buffer>();
  for (let rest = records; rest.length > 0; ) {
    const [space, equals] = [rest.indexOf(' '), rest.indexOf('=')];
    const length = Number(rest.toString('latin1', 0, space));
    if (!(space > 0 && equals > space && Number.isInteger(length) && length > equals)) throw damaged();
    values.set(rest.toString('latin1', space + 1, equals), rest.subarray(equals + 1, length - 1));
    rest = rest.subarray(length);
  }
  return values;
}
