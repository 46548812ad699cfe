import { ConnectionError, fromWire, invalid } from './errors.js';
import type * as wire from './generated/wire.js';
import { type Body, readAll, toStream } from './http.js';
import { type Call, type CallOptions, segment, type Transport } from './transport.js';

/** Text is stored as UTF-8. A Blob, a stream or an iterable is sent as it is read, and so gets one try. */
export type FileContent =
  string | ArrayBuffer | ArrayBufferView | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array | string>;

const mediaBytes = 'application/octet-stream';
const mediaTar = 'application/x-tar';
const maxArchiveError = 64 << 10;

/** The files of one space. A path is relative to /workspace, or lies under /workspace, /tmp or `~/`. */
export class Files {
  readonly #transport: Transport;
  readonly #root: string;

  constructor(transport: Transport, spacePath: string) {
    this.#transport = transport;
    this.#root = `${spacePath}/files`;
  }

  /** Reads a file of UTF-8 text. */
  async read(path: string, options?: CallOptions): Promise<string> {
    const bytes = await this.readBytes(path, options);
    try {
      return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
    } catch (error) {
      throw error instanceof TypeError ? invalid(`${path} is not UTF-8 text; use readBytes`) : error;
    }
  }

  async readBytes(path: string, options?: CallOptions): Promise<Uint8Array<ArrayBuffer>> {
    return this.#transport.request(this.#call('GET', path, options), mediaBytes, readAll);
  }

  /** Read the stream to its end, or cancel it. */
  async readStream(path: string, options?: CallOptions): Promise<ReadableStream<Uint8Array>> {
    return this.#transport.request(this.#call('GET', path, options), mediaBytes, toStream);
  }

  /**
   * Streams a directory as a tar archive. Code in the space chose its names and links, so unpack it with care.
   * If entries are kept back, the stream gives the rest, and then fails with a PolicyDeniedError or a
   * ForbiddenError whose `details.paths` names them.
   */
  async readTar(path = '.', options?: CallOptions): Promise<ReadableStream<Uint8Array>> {
    return this.#transport.request(this.#call('GET', path, options), mediaTar, (answer) =>
      toStream({ ...answer, body: checkedArchive(answer.body) }),
    );
  }

  /** Stores a file, all or nothing, in place of any that is there. It makes parent directories. */
  write(path: string, content: FileContent, options?: CallOptions): Promise<wire.WrittenFile> {
    return this.#upload(path, content, mediaBytes, options);
  }

  /** Unpacks a tar archive into a directory. */
  writeTar(path: string, archive: FileContent, options?: CallOptions): Promise<wire.WrittenFile> {
    return this.#upload(path, archive, mediaTar, options);
  }

  async list(path = '.', options: CallOptions & { recursive?: boolean } = {}): Promise<wire.FileEntry[]> {
    const call = { ...this.#call('GET', path, options), query: { recursive: options.recursive, encoding: 'base64' } };
    const { data } = await this.#transport.envelope<wire.Directory | wire.File>(call);
    if (!('files' in data)) throw invalid(`${path} is not a directory`);
    return data.files;
  }

  /** Removes a file, a link or an empty directory; with `recursive`, any directory. */
  async delete(path: string, options: CallOptions & { recursive?: boolean } = {}): Promise<void> {
    const query = { recursive: options.recursive };
    await this.#transport.envelope({ ...this.#call('DELETE', path, options), query, once: true });
  }

  async #upload(path: string, content: FileContent, type: string, options?: CallOptions): Promise<wire.WrittenFile> {
    const call = { ...this.#call('PUT', path, options), body: toBody(content), headers: { 'content-type': type } };
    return (await this.#transport.envelope<wire.WrittenFile>(call)).data;
  }

  #call(method: string, path: string, { signal }: CallOptions = {}): Call {
    return { method, path: this.#root + segment(path === '' && method === 'GET' ? '.' : path), signal };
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
