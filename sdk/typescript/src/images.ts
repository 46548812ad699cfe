import { randomUUID } from 'node:crypto';
import { pack } from './directory.js';
import { readIgnoreFile } from './dockerignore.js';
import type * as wire from './generated/wire.js';
import { type Listing, type ListOptions, listing } from './listing.js';
import { type Call, type CallOptions, mediaEvents, segment, type Transport } from './transport.js';

export interface BuildOptions extends wire.BuildOptions, CallOptions {
  /** The local directory that COPY reads. What its .dockerignore lists stays on this machine. */
  context?: string | undefined;
  onLog?: ((log: wire.BuildLog) => void) | undefined;
}

export class Images {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** The key's snapshots and built images, then the server's images. */
  list(options: ListOptions = {}): Listing<wire.Image> {
    const identify = (image: wire.Image) => `${image.kind} ${image.keyId} ${image.name}`;
    return listing(this.#transport, { path: '/images', identify, wrap: (image) => image }, options);
  }

  async delete(name: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#transport.envelope({ method: 'DELETE', path: `/images${segment(name)}`, signal, once: true });
  }

  /** Builds the context's Dockerfile, or the text in `dockerfile`. An abort cancels it, and keeps the steps that have ended. */
  async build({ context, onLog, signal, ...options }: BuildOptions): Promise<wire.Image> {
    const call: Call = { method: 'POST', path: '/builds', signal, once: true };
    if (context === undefined) {
      call.payload = options;
    } else {
      const boundary = randomUUID();
      call.headers = { 'content-type': `multipart/form-data; boundary=${boundary}` };
      call.body = form(boundary, options, pack(context, await readIgnoreFile(context, options.file || 'Dockerfile')));
    }
    let image = '';
    for await (const { name, data } of this.#transport.messages(
      await this.#transport.open(call, mediaEvents),
      'image',
    )) {
      if (name === 'log') onLog?.(JSON.parse(data));
      else image = data;
    }
    return JSON.parse(image);
  }

  /** Drops the key's cached build steps, and returns how many there were. */
  async clearBuildCache(options: CallOptions = {}): Promise<number> {
    return (await this.#transport.json<wire.ClearedCache>('DELETE', '/builds/cache', options)).steps;
  }
}

async function* form(boundary: string, options: wire.BuildOptions, context: AsyncIterable<Uint8Array>) {
  const head = (name: string) => `--${boundary}\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n`;
  yield `${head('options')}${JSON.stringify(options)}\r\n${head('context')}`;
  yield* context;
  yield `\r\n--${boundary}--\r\n`;
}
