import { Files } from './files.js';
import type * as wire from './generated/wire.js';
import { Kernels } from './kernels.js';
import { type Listing, type ListOptions, listing } from './listing.js';
import { type CodeResult, type ExecResult, outcome } from './outcome.js';
import { fetchPort } from './ports.js';
import { Processes } from './process.js';
import { observe, type Run, type RunOptions, Runs, type RunUpdate, streamRun } from './run.js';
import { Sessions } from './sessions.js';
import { type CallOptions, segment, type Transport } from './transport.js';
import { show, View } from './view.js';

export type ExecOptions = Omit<wire.ShellOperation, 'type' | 'command' | 'argv' | 'stdin'> &
  RunOptions & { stdin?: string | Uint8Array };
export type CodeOptions = Omit<wire.CodeOperation, 'type' | 'code'> & RunOptions;

/** What a model's call came to. `text` is never empty. */
export type ToolResult = Required<wire.ToolResult>;

export interface AuditOptions extends ListOptions {
  kind?: wire.AuditEntry['kind'];
  outcome?: wire.AuditEntry['outcome'];
}

/** An isolated environment. Its fields are as of the last call that returned it. */
export class Space extends View<wire.Space> implements AsyncDisposable {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, data: wire.Space) {
    super(data);
    this.#transport = transport;
    this.#path = `/spaces${segment(data.id)}`;
  }

  get files(): Files {
    return new Files(this.#transport, this.#path);
  }

  get runs(): Runs {
    return new Runs(this.#transport, this.id);
  }

  get processes(): Processes {
    return new Processes(this.#transport, this.#path);
  }

  get sessions(): Sessions {
    return new Sessions(this.#transport, this.#path);
  }

  get kernels(): Kernels {
    return new Kernels(this.#transport, this.#path);
  }

  /** Runs operations in order. One that fails is no error: its event says so. */
  run(message: wire.Message, options: RunOptions = {}): Promise<Run> {
    return observe(this.stream(message, options), options);
  }

  /** Is `run` as it happens. Leaving the loop leaves the run going, and aborting cancels it. */
  stream(message: wire.Message, options: CallOptions = {}): AsyncGenerator<RunUpdate, void> {
    return streamRun(this.#transport, `${this.#path}/runs`, message, options);
  }

  /**
   * Runs one shell command, or a program and its arguments with no shell. An exit code other than 0 is a result,
   * and no error. Commands of one `session` share a shell, with its directory, variables and functions.
   */
  async exec(command: string | readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const { signal, onOutput, onEvent, onApproval, stdin, ...fields } = options;
    const operation: wire.ShellOperation = { ...fields, type: 'shell' };
    if (Array.isArray(command)) operation.argv = command;
    else operation.command = command as string;
    if (stdin instanceof Uint8Array) operation.stdinBase64 = Buffer.from(stdin).toString('base64');
    else if (stdin !== undefined) operation.stdin = stdin;
    return outcome(await this.run({ operations: [operation] }, options), 'shell') as ExecResult;
  }

  /** Runs one cell in a kernel that keeps its state, by default Python's. An exception is a result, and no error. */
  async runCode(code: string, options: CodeOptions = {}): Promise<CodeResult> {
    const { signal, onOutput, onEvent, onApproval, ...fields } = options;
    return outcome(await this.run({ operations: [{ ...fields, type: 'code', code }] }, options), 'code') as CodeResult;
  }

  /**
   * Carries out a model's call of a ready-made tool, whose `input` is an object or its JSON. A call that is
   * malformed, denied or fails is a result for the model, and no error. What needs approval is denied.
   */
  async callTool(name: string, input: unknown, options?: CallOptions): Promise<ToolResult> {
    const use = { name, arguments: input ?? {} };
    return {
      images: [],
      ...(await this.#transport.json<wire.ToolResult>('POST', `${this.#path}/tools`, options, use)),
    };
  }

  /** Makes a URL at which a browser reaches a port, with no API key. */
  preview(
    port: number,
    { signal, ...rest }: Omit<wire.PreviewOptions, 'port'> & CallOptions = {},
  ): Promise<wire.Preview> {
    return this.#transport.json('POST', `${this.#path}/previews`, { signal }, { ...rest, port });
  }

  /** Starts a browser and an editor, unless they run, and gives new links to them. */
  desktop(options: CallOptions = {}): Promise<wire.Desktop> {
    return this.#transport.json('POST', `${this.#path}/desktop`, options);
  }

  /** Sends one request to a port, and follows no redirect. A refusal by the server is a response like the program's. */
  fetch(port: number, path = '/', init: RequestInit = {}): Promise<Response> {
    return fetchPort(this.#transport, `${this.#path}/ports${segment(String(port))}`, path, init);
  }

  /** Makes a new space with this one's files and settings. */
  async fork({ signal, ...differences }: wire.ForkOptions & CallOptions = {}): Promise<Space> {
    return new Space(
      this.#transport,
      await this.#transport.json('POST', `${this.#path}/fork`, { signal }, differences),
    );
  }

  /** Saves its files under a name, which a new space can give as its `image`. */
  snapshot(name: string, options?: CallOptions): Promise<wire.Image> {
    return this.#transport.json('POST', `${this.#path}/snapshots`, options, { name });
  }

  /** Ends its processes and frees its memory, or with `keepProcesses` freezes them. Any use wakes it. */
  async pause({ signal, ...options }: wire.PauseOptions & CallOptions = {}): Promise<this> {
    return show(this, await this.#transport.json('POST', `${this.#path}/pause`, { signal }, options));
  }

  /** What it takes up now. Asking does not wake it. */
  usage(options: CallOptions = {}): Promise<wire.SpaceUsage> {
    return this.#transport.json('GET', `${this.#path}/usage`, options);
  }

  /** Puts off its expiry. */
  async extend(seconds: number, options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('POST', `${this.#path}/extend`, options, { duration: seconds }));
  }

  /** Changes the fields that are given. Metadata is merged, and `null` removes a key. */
  async update({ signal, ...changes }: wire.SpaceUpdate & CallOptions): Promise<this> {
    return show(this, await this.#transport.json('PATCH', this.#path, { signal }, changes));
  }

  async refresh(options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('GET', this.#path, options));
  }

  /** Lists its audit log, newest first. */
  audit(options: AuditOptions = {}): Listing<wire.AuditEntry> {
    const query = { kind: options.kind, status: options.outcome };
    // No two entries of a space have the same time.
    const identify = (entry: wire.AuditEntry) => entry.timestamp;
    return listing(this.#transport, { path: `${this.#path}/audit`, query, identify, wrap: (entry) => entry }, options);
  }

  /** Ends it and deletes its files. It may be repeated. */
  async destroy(options?: CallOptions): Promise<void> {
    show(this, { ...this, ...(await this.#transport.json<wire.DestroyedSpace>('DELETE', this.#path, options)) });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }
}

export interface SpaceFilter extends ListOptions {
  /** Destroyed spaces are listed only when this asks for them. */
  status?: wire.Space['status'];
  /** Only spaces with all of these values. */
  metadata?: Record<string, string | number | boolean>;
}

export class Spaces {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  async create({ signal, ...space }: wire.SpaceOptions & CallOptions = {}): Promise<Space> {
    return this.#wrap(await this.#transport.json('POST', '/spaces', { signal }, space));
  }

  async get(id: string, options?: CallOptions): Promise<Space> {
    return this.#wrap(await this.#transport.json('GET', `/spaces${segment(id)}`, options));
  }

  /** Newest first. */
  list(options: SpaceFilter = {}): Listing<Space> {
    // An undefined value is kept as a word that matches nothing, since to drop it would list every space.
    const metadata = Object.entries(options.metadata ?? {}).map(([key, value]) => [`metadata.${key}`, String(value)]);
    const query = { status: options.status, ...Object.fromEntries(metadata) };
    return listing(this.#transport, { path: '/spaces', query, identify: ({ id }) => id, wrap: this.#wrap }, options);
  }

  /** Destroys a space. It may be repeated. */
  async delete(id: string, options?: CallOptions): Promise<void> {
    await this.#transport.json('DELETE', `/spaces${segment(id)}`, options);
  }

  readonly #wrap = (data: wire.Space) => new Space(this.#transport, data);
}
