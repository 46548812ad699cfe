import { ConflictError } from './errors.js';
import type * as wire from './generated/wire.js';
import { type Listing, type ListOptions, listing } from './listing.js';
import { backoff, isConnectionFailure, sleep } from './retry.js';
import { type CallOptions, mediaEvents, segment, type Transport } from './transport.js';
import { show, View } from './view.js';

export interface RunOptions {
  /** Aborting cancels the run too. */
  signal?: AbortSignal | undefined;
  /** Gets each piece that a command or a cell prints. */
  onOutput?: ((output: wire.Output) => unknown) | undefined;
  /** Gets the outcome of each operation. */
  onEvent?: ((event: wire.Event) => unknown) | undefined;
  /** Decides each approval. Without it, a run that needs one is returned as it waits. */
  onApproval?: ((approval: wire.PendingApproval) => boolean | Promise<boolean>) | undefined;
}

export interface AnswerOptions extends RunOptions {
  /** Goes in the audit log, and in the event of a denial. */
  reason?: string | undefined;
}

/** What a streamed run yields: `started` first, and `run` last. */
export type RunUpdate =
  | { type: 'started'; runId: string }
  | ({ type: 'output' } & wire.Output)
  | { type: 'event'; event: wire.Event }
  | { type: 'run'; run: Run };

const runPath = (spaceId: string, id: string) => `/spaces${segment(spaceId)}/runs${segment(id)}`;

/** The execution of one message. Its methods bring its fields up to date, and return it. */
export class Run extends View<wire.Run> {
  readonly #transport: Transport;

  constructor(transport: Transport, data: wire.Run) {
    super(data);
    this.#transport = transport;
  }

  /** Whether it completed and all its operations succeeded. */
  get succeeded(): boolean {
    return (
      this.status === 'completed' && this.events.every((event) => event.success || event.type === 'approvalRequired')
    );
  }

  /** Lets the waiting operation go ahead, and returns when the run has ended or waits again. */
  approve(options: AnswerOptions = {}): Promise<this> {
    return this.#answer('approved', options);
  }

  /** Refuses the waiting operation. The run goes on with the next. */
  deny(options: AnswerOptions = {}): Promise<this> {
    return this.#answer('denied', options);
  }

  async cancel(options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('POST', `${runPath(this.spaceId, this.id)}/cancel`, options));
  }

  async refresh(options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('GET', runPath(this.spaceId, this.id), options));
  }

  async #answer(decision: wire.Approval['decision'], options: AnswerOptions): Promise<this> {
    if (!this.pendingApproval)
      throw new ConflictError('CONFLICT', `run ${this.id} is ${this.status}, and waits for no approval`);
    const payload = { approval: { operationId: this.pendingApproval.operationId, decision, reason: options.reason } };
    const path = `${runPath(this.spaceId, this.id)}/resume`;
    return show(this, await observe(streamRun(this.#transport, path, payload, options, this.events.length), options));
  }
}

/** Starts or resumes a run, which has `yielded` events so far. */
export async function* streamRun(
  transport: Transport,
  path: string,
  payload: unknown,
  { signal }: CallOptions,
  yielded = 0,
): AsyncGenerator<RunUpdate, void> {
  const answer = await transport.open({ method: 'POST', path, payload, signal }, mediaEvents);
  const runId = String(answer.headers['x-run-id']);
  const location = runPath(String(answer.headers['x-space-id']), runId);
  // A repeat is answered once the run has stopped, with its events from the very first.
  const repeated = answer.headers['idempotent-replayed'] === 'true';
  let run: wire.Run | undefined;
  try {
    yield { type: 'started', runId };
    try {
      for await (const { name, data } of transport.messages(answer, 'run')) {
        if (name === 'output') {
          yield { type: 'output', ...JSON.parse(data) };
        } else if (name === 'event' && !repeated) {
          yielded++;
          yield { type: 'event', event: JSON.parse(data) };
        } else if (name === 'run') {
          run = JSON.parse(data);
        }
      }
    } catch (error) {
      if (!isConnectionFailure(error) || transport.retryFor === 0) throw error;
    }
    // A run outlives a broken stream, and the server has all of it but the pieces of output.
    for (let polls = 0; ; await sleep(Math.min(backoff(polls++), 2000), signal)) {
      if (!run || polls > 0) run = await transport.json<wire.Run>('GET', location, { signal });
      for (const event of run.events.slice(yielded)) yield { type: 'event', event };
      if (run.status !== 'running') break;
      yielded = Math.max(yielded, run.events.length);
    }
    yield { type: 'run', run: new Run(transport, run) };
  } finally {
    answer.close();
    if (signal?.aborted && (run?.status ?? 'running') === 'running') await abandon(transport, location);
  }
}

async function abandon(transport: Transport, location: string): Promise<void> {
  // If the server cannot be told, the caller still wants to hear of its own abort, and soon.
  await transport.json('POST', `${location}/cancel`, { signal: AbortSignal.timeout(10_000) }).catch(() => {});
}

/** Takes a streamed run to its end, or to an approval that nobody is there to decide. */
export async function observe(updates: AsyncIterable<RunUpdate>, options: RunOptions): Promise<Run> {
  let run!: Run;
  for await (const update of updates) {
    if (update.type === 'output') await options.onOutput?.(update);
    else if (update.type === 'event') await options.onEvent?.(update.event);
    else if (update.type === 'run') run = update.run;
  }
  if (!run.pendingApproval || !options.onApproval) return run;
  let approved: boolean;
  try {
    approved = await unlessAborted(options.onApproval(run.pendingApproval), options.signal);
  } catch (error) {
    // The caller never gets the run, so it would wait for ever.
    await run.cancel({ signal: AbortSignal.timeout(10_000) }).catch(() => {});
    throw error;
  }
  const next = { ...options, reason: undefined };
  return approved === true ? run.approve(next) : run.deny(next);
}

function unlessAborted<T>(pending: T | Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    Promise.resolve(pending)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener('abort', abort));
  });
}

/** The runs of one space. */
export class Runs {
  readonly #transport: Transport;
  readonly #spaceId: string;

  constructor(transport: Transport, spaceId: string) {
    this.#transport = transport;
    this.#spaceId = spaceId;
  }

  /** Newest first. */
  list(options: ListOptions & { status?: wire.Run['status'] } = {}): Listing<Run> {
    const path = `/spaces${segment(this.#spaceId)}/runs`;
    const wrap = (data: wire.Run) => new Run(this.#transport, data);
    return listing(
      this.#transport,
      { path, query: { status: options.status }, identify: ({ id }) => id, wrap },
      options,
    );
  }

  async get(id: string, options?: CallOptions): Promise<Run> {
    return new Run(this.#transport, await this.#transport.json('GET', runPath(this.#spaceId, id), options));
  }

  async cancel(id: string, options?: CallOptions): Promise<Run> {
    return new Run(
      this.#transport,
      await this.#transport.json('POST', `${runPath(this.#spaceId, id)}/cancel`, options),
    );
  }
}
