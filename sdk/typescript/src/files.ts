import { readdir } from 'node:fs/promises';
import { pack, unpack } from './directory.js';
import { ConnectionError, fromWire, invalid, ValidationError } from './errors.js';
import type * as wire from './generated/wire.js';
import { type Body, readAll, toStream } from './http.js';
import { type Call, type CallOptions, mediaEvents, type Query, segment, type Transport } from './transport.js';

/** Text is stored as UTF-8. A Blob, a stream or an iterable is sent as it is read, and so gets one try. */
export type FileContent =
  string | ArrayBuffer | ArrayBufferView | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array | string>;

export interface FileOptions extends CallOptions {
  /** Who the call acts as. Any but the space's own user needs a space with sudo. */
  user?: string | undefined;
}

export interface DownloadOptions extends FileOptions {
  /**
   * Lets the local directory hold something already, and replaces its files. Code in the space can then change what
   * your own programs run, as through .git/hooks.
   */
  overwrite?: boolean | undefined;
  /** Bounds the size of the files together, since a sparse file can be far larger than its space. 10 GiB by default. */
  maxBytes?: number | undefined;
}

/**
 * The changes in a directory. The last deletes or moves the directory itself. A broken connection throws, since
 * changes are missed until another watch begins. Leaving the loop ends the watch.
 */
export interface Watch extends AsyncIterable<wire.FileChange>, AsyncDisposable {
  close(): void;
}

const mediaBytes = 'application/octet-stream';
const mediaTar = 'application/x-tar';
const maxArchiveError = 64 << 10;

/** The files of one space. A path is absolute, relative to the space's workdir, or under `~/`. */
export class Files {
  readonly #transport: Transport;
  readonly #spacePath: string;

  constructor(transport: Transport, spacePath: string) {
    this.#transport = transport;
    this.#spacePath = spacePath;
  }

  /** Reads a file of UTF-8 text. */
  async read(path: string, options?: FileOptions): Promise<string> {
    const bytes = await this.readBytes(path, options);
    try {
      return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
    } catch (error) {
      throw error instanceof TypeError ? invalid(`${path} is not UTF-8 text; use readBytes`) : error;
    }
  }

  async readBytes(path: string, options?: FileOptions): Promise<Uint8Array<ArrayBuffer>> {
    return this.#transport.request(this.#call('GET', path, options), mediaBytes, readAll);
  }

  /** Read the stream to its end, or cancel it. */
  async readStream(path: string, options?: FileOptions): Promise<ReadableStream<Uint8Array>> {
    return this.#transport.request(this.#call('GET', path, options), mediaBytes, toStream);
  }

  /**
   * Streams a directory as a tar archive. Code in the space chose its names and links, so unpack it with care.
   * If entries are kept back, the stream gives the rest, and then fails with a PolicyDeniedError or a
   * ForbiddenError whose `details.paths` names them.
   */
  async readTar(path = '.', options?: FileOptions): Promise<ReadableStream<Uint8Array>> {
    return this.#transport.request(this.#call('GET', path, options), mediaTar, (answer) =>
      toStream({ ...answer, body: checkedArchive(answer.body) }),
    );
  }

  /** Stores a file, all or nothing, in place of any that is there. It makes parent directories. */
  write(path: string, content: FileContent, options?: FileOptions): Promise<wire.WrittenFile> {
    return this.#upload(path, content, mediaBytes, options);
  }

  /** Unpacks a tar archive into a directory. */
  writeTar(path: string, archive: FileContent, options?: FileOptions): Promise<wire.WrittenFile> {
    return this.#upload(path, archive, mediaTar, options);
  }

  async list(path = '.', options: FileOptions & { recursive?: boolean } = {}): Promise<wire.FileEntry[]> {
    const call = this.#call('GET', path, options, { recursive: options.recursive, encoding: 'base64' });
    const { data } = await this.#transport.envelope<wire.Directory | wire.File>(call);
    if ('files' in data) return data.files;
    const details = { reason: 'not_directory' };
    throw new ValidationError('VALIDATION_ERROR', `${path} is not a directory`, { details });
  }

  /** Removes a file, a link or an empty directory; with `recursive`, any directory. */
  async delete(path: string, options: FileOptions & { recursive?: boolean } = {}): Promise<void> {
    const query = { recursive: options.recursive };
    await this.#transport.envelope({ ...this.#call('DELETE', path, options, query), once: true });
  }

  /** Describes what a path leads to. */
  async stat(path: string, options?: FileOptions): Promise<wire.FileStat> {
    return (await this.#transport.envelope<wire.FileStat>(this.#call('GET', path, options, {}, 'stat'))).data;
  }

  /** Makes a directory and its parents, and returns whether it was missing. */
  async mkdir(path: string, options?: FileOptions): Promise<boolean> {
    const call = this.#call('PUT', path, options, {}, 'directories');
    return (await this.#transport.envelope<wire.MadeDirectory>(call)).data.created;
  }

  /** `target` is the whole new path, and not a directory to move into. */
  async move(source: string, target: string, options: FileOptions & { overwrite?: boolean } = {}): Promise<void> {
    const { signal, user, overwrite } = options;
    const payload = { source, target, overwrite };
    await this.#transport.envelope({
      method: 'POST',
      path: `${this.#spacePath}/move`,
      query: { user },
      payload,
      signal,
    });
  }

  /** Finds the lines that match `pattern`, a regular expression, or without one the files that match `glob`. */
  async search(options: wire.Search & FileOptions = {}): Promise<wire.SearchResult> {
    const { signal, user, ...payload } = options;
    const call = { method: 'POST', path: `${this.#spacePath}/search`, query: { user }, payload, signal };
    return (await this.#transport.envelope<wire.SearchResult>(call)).data;
  }

  /** Returns once every later change in a directory will be seen. */
  async watch(path = '.', options: FileOptions & { recursive?: boolean } = {}): Promise<Watch> {
    const call = this.#call('GET', path, options, { recursive: options.recursive }, 'watch');
    const answer = await this.#transport.open(call, mediaEvents);
    const messages = this.#transport.messages(answer, 'end');
    let closed = false;
    const close = () => {
      closed = true;
      answer.close();
    };
    return {
      async *[Symbol.asyncIterator]() {
        try {
          for await (const { name, data } of messages) if (name === 'change' || name === 'end') yield JSON.parse(data);
        } catch (error) {
          if (!closed) throw error;
        }
      },
      close,
      [Symbol.asyncDispose]: async () => close(),
    };
  }

  /**
   * Copies what a local directory holds into a directory, as `writeTar` would. Links stay links, so they bring
   * nothing else of this machine along. `exclude` is asked about each entry, by its path below the directory.
   */
  uploadDir(
    localDir: string,
    path = '.',
    options: FileOptions & { exclude?: (name: string) => boolean } = {},
  ): Promise<wire.WrittenFile> {
    return this.writeTar(path, pack(localDir, options.exclude), options);
  }

  /**
   * Copies what a directory holds into a local one, which must be new or empty, and changes nothing outside that.
   * It skips links that lead outside and names that are not UTF-8, and returns the first 1,000 of those.
   * If entries are kept back, it writes the rest, and fails as `readTar` does.
   */
  async downloadDir(path: string, localDir: string, options: DownloadOptions = {}): Promise<string[]> {
    if (!options.overwrite && (await readdir(localDir).catch(() => [])).length > 0) {
      throw invalid(`${localDir} is not empty; name a new directory, or set overwrite`);
    }
    const answer = await this.#transport.open(this.#call('GET', path, options), mediaTar);
    try {
      return await unpack(checkedArchive(answer.body), localDir, options.maxBytes ?? 10 * 2 ** 30);
    } finally {
      answer.close();
    }
  }

  async #upload(path: string, content: FileContent, type: string, options?: FileOptions): Promise<wire.WrittenFile> {
    const call = { ...this.#call('PUT', path, options), body: toBody(content), headers: { 'content-type': type } };
    return (await this.#transport.envelope<wire.WrittenFile>(call)).data;
  }

  #call(method: string, path: string, { signal, user }: FileOptions = {}, query: Query = {}, route = 'files'): Call {
    const name = segment(path === '' && method === 'GET' ? '.' : path);
    return { method, path: `${this.#spacePath}/${route}${name}`, query: { ...query, user }, signal };
  }
}

/** Throws the error that follows an archive's end marker. An archive ends with NUL bytes, and JSON has none. */
async function* checkedArchive(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let afterNul = Buffer.alloc(0);
  for await (const chunk of body) {
    const start = chunk.lastIndexOf(0) + 1;
    if (start > 0) afterNul = Buffer.alloc(0);
    if (afterNul.length < maxArchiveError) afterNul = Buffer.concat([afterNul, chunk.subarray(start)]);
    yield chunk;
  }
  if (afterNul.length === 0) return;
  let failure: Error;
  try {
    failure = fromWire(JSON.parse(afterNul.toString()));
  } catch (cause) {
    failure = new ConnectionError('UNEXPECTED_ANSWER', 'the archive is cut off; download it again', { cause });
  }
  throw failure;
}

function toBody(content: FileContent): Body {
  if (typeof content === 'string') return Buffer.from(content);
  if (content instanceof ArrayBuffer) return new Uint8Array(content);
  if (ArrayBuffer.isView(content)) return new Uint8Array(content.buffer, content.byteOffset, content.byteLength);
  if (content instanceof Blob) return content.stream();
  if (Symbol.asyncIterator in Object(content)) return content;
  throw invalid('the content must be a string, bytes, a Blob or a stream; for an object, use JSON.stringify');
}
