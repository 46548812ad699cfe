import { defineTool, type Tool } from './define-tool.js';
import { type AgentSpacesError, ConflictError, messageOf } from './errors.js';
import type * as wire from './generated/wire.js';
import type { Answer } from './http.js';
import { type Listing, type ListOptions, listing } from './listing.js';
import { backoff, isRetryable, sleep } from './retry.js';
import { type Call, type CallOptions, mediaEvents, segment, type Transport } from './transport.js';

export interface ServeOptions {
  description?: string | undefined;
  /** Aborting withdraws the offer. */
  signal?: AbortSignal | undefined;
}

/** A capability that this program serves. It keeps the program alive, and reconnects by itself. */
export interface Offer extends AsyncDisposable {
  readonly name: string;
  /** Fulfilled when the offer is over: with nothing if it was withdrawn, and else with the reason. */
  readonly ended: Promise<AgentSpacesError | undefined>;
  /** Withdraws the offer, and aborts the signals of the calls under way. */
  close(): Promise<void>;
}

export class Capabilities {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Those that the key's spaces can be given. */
  list(options: ListOptions = {}): Listing<wire.Capability> {
    const wrap = (capability: wire.Capability) => capability;
    return listing(this.#transport, { path: '/capabilities', identify: ({ name }) => name, wrap }, options);
  }

  async get(name: string, options?: CallOptions): Promise<wire.Capability> {
    return this.#transport.json('GET', `/capabilities${segment(name)}`, options);
  }

  /** Offers tools under a name, and returns once spaces can be given it. */
  async serve(name: string, tools: readonly Tool[], { description, signal }: ServeOptions = {}): Promise<Offer> {
    signal?.throwIfAborted();
    const stop = new AbortController();
    const server = new ToolServer(this.#transport, { name, description, tools: tools.map(defineTool) }, stop.signal);
    const abort = () => stop.abort(signal?.reason);
    signal?.addEventListener('abort', abort);
    const ended = server
      .serve()
      .catch((error) => (stop.signal.aborted ? undefined : error))
      .finally(() => signal?.removeEventListener('abort', abort));
    if (!(await Promise.race([server.ready.then(() => true), ended.then(() => false)]))) {
      throw (await ended) ?? stop.signal.reason;
    }
    const close = async () => {
      stop.abort();
      await ended;
    };
    return { name, ended, close, [Symbol.asyncDispose]: close };
  }
}

interface Offered {
  name: string;
  description: string | undefined;
  tools: Tool[];
}

class ToolServer {
  readonly ready: Promise<void>;
  readonly #transport: Transport;
  readonly #offered: Offered;
  readonly #signal: AbortSignal;
  #onReady = () => {};
  #wasReady = false;

  constructor(transport: Transport, offered: Offered, signal: AbortSignal) {
    this.#transport = transport;
    this.#offered = offered;
    this.#signal = signal;
    this.ready = new Promise((resolve) => {
      this.#onReady = resolve;
    });
  }

  /** Throws why the offer ended. Once it has been ready, it outlasts any absence of the server. */
  async serve(): Promise<never> {
    // JSON leaves out the handlers.
    const call: Call = {
      method: 'POST',
      path: '/capabilities',
      payload: this.#offered,
      repeatable: true,
      signal: this.#signal,
    };
    for (let tries = 0; ; await sleep(backoff(tries++), this.#signal)) {
      try {
        const answer = await this.#transport.open(call, mediaEvents);
        tries = 0;
        await this.#answerCalls(answer);
        throw new ConflictError('REPLACED', `another program now serves ${this.#offered.name} under this key`);
      } catch (error) {
        const shuttingDown = (error as AgentSpacesError | undefined)?.code === 'UNAVAILABLE';
        if (!this.#wasReady || !(isRetryable(error) || shuttingDown)) throw error;
      }
    }
  }

  /** Returns if the offer is replaced. When a connection ends, the server fails the calls under way. */
  async #answerCalls(answer: Answer): Promise<void> {
    const underWay = new Map<string, AbortController>();
    try {
      for await (const { name, data } of this.#transport.messages(answer, 'replaced')) {
        if (name === 'ready') {
          this.#wasReady = true;
          this.#onReady();
        } else if (name === 'cancel') {
          underWay.get(JSON.parse(data).id)?.abort();
        } else if (name === 'call') {
          const call: wire.ToolCall = JSON.parse(data);
          const controller = new AbortController();
          underWay.set(call.id, controller);
          void this.#answer(call, controller.signal).finally(() => underWay.delete(call.id));
        }
      }
    } finally {
      for (const controller of underWay.values()) controller.abort();
    }
  }

  async #answer({ id, spaceId, tool, arguments: input }: wire.ToolCall, signal: AbortSignal): Promise<void> {
    const path = `/capabilities${segment(this.#offered.name)}/calls${segment(id)}`;
    const reply = (payload: wire.ToolAnswer) =>
      this.#transport.envelope({ method: 'POST', path, payload, repeatable: true, signal });
    try {
      const handler = this.#offered.tools.find(({ name }) => name === tool)?.handler;
      if (!handler) throw new Error(`this program has no tool ${tool}`);
      await reply({ result: (await handler(input as never, { spaceId, signal })) ?? null });
    } catch (error) {
      // A result that was refused, or is not JSON, must not leave the caller waiting. If this fails too, the call has ended.
      await reply({ error: messageOf(error) || 'the tool failed' }).catch(() => {});
    }
  }
}
