import { NotFoundError } from './errors.js';
import type * as wire from './generated/wire.js';
import { type Listing, type ListOptions, listing } from './listing.js';
import { type CallOptions, segment, type Transport, type WaitOptions } from './transport.js';
import { show, View } from './view.js';

export interface OutputOptions extends CallOptions {
  /** The offset in the output, in bytes: 0, or an earlier piece's `next`. */
  from?: number | undefined;
  /** `stderr` needs a process with `separateStderr`. The default has all the rest. */
  stream?: 'stdout' | 'stderr' | undefined;
}

const maxInputBytes = 1 << 20;

/** A command that runs on its own, with no timeout. */
export class Process extends View<wire.Process> implements AsyncDisposable {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, root: string, data: wire.Process) {
    super(data);
    this.#transport = transport;
    this.#path = root + segment(data.id);
  }

  /** Returns what it has printed so far. */
  async read({ from, stream, signal }: OutputOptions = {}): Promise<wire.ProcessOutput> {
    const call = { method: 'GET', path: `${this.#path}/output`, query: { from, stream }, signal };
    return (await this.#transport.envelope<wire.ProcessOutput>(call)).data;
  }

  /** Yields what it prints until it exits. Leaving early does not stop it. */
  async *follow({
    from = 0,
    stream,
    ...options
  }: OutputOptions & WaitOptions = {}): AsyncGenerator<wire.ProcessOutput, void> {
    const query = () => ({ from, stream });
    for await (const { name, data } of this.#transport.follow(`${this.#path}/output`, query, 'exit', options)) {
      if (name === 'exit') show(this, JSON.parse(data));
      if (name !== 'output') continue;
      const piece: wire.ProcessOutput = JSON.parse(data);
      from = piece.next;
      yield piece;
    }
  }

  /** Returns once it has exited, with `exitCode` set. */
  async wait(options: WaitOptions = {}): Promise<this> {
    for await (const _ of this.follow({ ...options, from: this.outputBytes }));
    return this;
  }

  async write(input: string | Uint8Array, options?: CallOptions): Promise<void> {
    const bytes = Buffer.from(input);
    for (let start = 0; start < bytes.length; start += maxInputBytes) {
      const data = bytes.toString('base64', start, start + maxInputBytes);
      await this.#transport.json('POST', `${this.#path}/input`, options, { data, encoding: 'base64' });
    }
  }

  /** Ends its input. On a terminal it types Ctrl-D. */
  async closeInput(options?: CallOptions): Promise<void> {
    await this.#transport.json('POST', `${this.#path}/input`, options, { close: true });
  }

  /** Sends a signal to its group. */
  async signal(name = 'SIGTERM', options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('POST', `${this.#path}/signal`, options, { signal: name }));
  }

  /** Kills it with all that it started, and has the server forget it. */
  async delete(options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('DELETE', this.#path, options));
  }

  async refresh(options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('GET', this.#path, options));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.delete().catch((error) => {
      if (!(error instanceof NotFoundError)) throw error;
    });
  }
}

/** The processes of one space. */
export class Processes {
  readonly #transport: Transport;
  readonly #root: string;

  constructor(transport: Transport, spacePath: string) {
    this.#transport = transport;
    this.#root = `${spacePath}/processes`;
  }

  async start(command: string, options: Omit<wire.ProcessOptions, 'command'> & CallOptions = {}): Promise<Process> {
    const { signal, ...rest } = options;
    return this.#wrap(await this.#transport.json('POST', this.#root, { signal }, { ...rest, command }));
  }

  async get(id: string, options?: CallOptions): Promise<Process> {
    return this.#wrap(await this.#transport.json('GET', this.#root + segment(id), options));
  }

  /** Newest first. */
  list(options: ListOptions & { status?: wire.Process['status'] } = {}): Listing<Process> {
    const query = { status: options.status };
    return listing(this.#transport, { path: this.#root, query, identify: ({ id }) => id, wrap: this.#wrap }, options);
  }

  readonly #wrap = (data: wire.Process) => new Process(this.#transport, this.#root, data);
}
