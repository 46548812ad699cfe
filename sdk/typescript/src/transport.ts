import { randomUUID } from 'node:crypto';
import { type ClientOptions, type Endpoint, findEndpoint } from './endpoint.js';
import { type AgentSpacesError, ConnectionError, fromWire, invalid, WaitTimeoutError } from './errors.js';
import type * as wire from './generated/wire.js';
import { type Answer, type Body, exchange, lost, readAll } from './http.js';
import { hadNoEffect, isConnectionFailure, RetryBudget, retryAfter } from './retry.js';
import { type ServerEvent, serverEvents } from './sse.js';

export interface CallOptions {
  signal?: AbortSignal | undefined;
}

export interface WaitOptions extends CallOptions {
  /** Milliseconds until it throws a `WaitTimeoutError`, which ends nothing in the space. */
  timeout?: number | undefined;
}

export type Query = Record<string, string | number | boolean | undefined>;

export interface Call extends CallOptions {
  method: string;
  /** Escaped, and follows "/v1". */
  path: string;
  query?: Query;
  /** Sent as JSON, in place of a body. */
  payload?: unknown;
  body?: Body | undefined;
  headers?: Record<string, string>;
  /** A POST that does no harm when it is repeated, and so needs no idempotency key. */
  repeatable?: boolean;
  /** A deletion by name, whose repeat would fail or take a newer thing. */
  once?: boolean;
}

const mediaJson = 'application/json';
export const mediaEvents = 'text/event-stream';

/** Escapes text as one element of a path. */
export function segment(text: string): string {
  if (typeof text !== 'string' || text === '') throw invalid(`expected an id or a name, not ${JSON.stringify(text)}`);
  if (/\p{Surrogate}/u.test(text)) throw invalid(`${JSON.stringify(text)} is not valid Unicode`);
  // A URL resolves "." and ".." even when their dots are escaped. To a file path, a last slash makes no difference.
  return `/${encodeURIComponent(text === '.' || text === '..' ? `${text}/` : text)}`;
}

/** Returns a signal that aborts with the caller's, or at the timeout, until `release` is called. */
function deadline({ signal, timeout = Number.POSITIVE_INFINITY }: WaitOptions): [AbortSignal, release: () => void] {
  if (!(timeout >= 0)) throw invalid('timeout must be a number of milliseconds, 0 or more');
  signal?.throwIfAborted();
  const both = new AbortController();
  const pass = () => both.abort(signal?.reason);
  const expire = () =>
    both.abort(new WaitTimeoutError('WAIT_TIMEOUT', `the wait timed out after ${timeout} ms, and ended nothing`));
  signal?.addEventListener('abort', pass);
  const timer = timeout < 2 ** 31 ? setTimeout(expire, timeout).unref() : undefined; // a longer one would fire at once
  const release = () => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', pass);
  };
  return [both.signal, release];
}

/** Sends calls to one server, with its key and with retries. */
export class Transport {
  readonly retryFor: number;
  readonly #endpoint: Endpoint;

  constructor(options: ClientOptions) {
    this.#endpoint = findEndpoint(options);
    this.retryFor = options.retryFor ?? 120_000;
    if (!(this.retryFor >= 0)) throw invalid('retryFor must be a number of milliseconds, 0 or more');
  }

  get baseUrl(): string {
    return this.#endpoint.baseUrl;
  }

  /** Makes one try, and returns whatever answers. No redirect is followed. */
  send({ method, path, query = {}, body, headers, signal }: Omit<Call, 'payload'>): Promise<Answer> {
    const { baseUrl, apiKey, direct } = this.#endpoint;
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) search.set(name, String(value));
    }
    return exchange({
      method,
      url: `${baseUrl}/v1${path}${search.toString() && `?${search}`}`,
      headers: { ...headers, authorization: `Bearer ${apiKey}` },
      body,
      direct,
      signal,
    });
  }

  /**
   * Tries until `read` has taken a success of the given type. Each try of a POST bears the same
   * idempotency key, so the server carries out only one. A stream can be read only once, so it gets one try.
   */
  async request<T>(call: Call, accept: string, read: (answer: Answer) => T | Promise<T>): Promise<T> {
    const headers: Record<string, string> = { 'content-type': mediaJson, ...call.headers, accept };
    if (call.method === 'POST' && !call.repeatable && this.retryFor > 0) headers['idempotency-key'] = randomUUID();
    const body = call.payload === undefined ? call.body : Buffer.from(JSON.stringify(call.payload));
    const budget = new RetryBudget(body === undefined || body instanceof Uint8Array ? this.retryFor : 0);
    for (;;) {
      try {
        const answer = await this.send({ ...call, headers, body });
        if (answer.status < 300 && mediaTypeOf(answer) === accept) return await read(answer);
        throw await this.#refusal(answer);
      } catch (error) {
        if (call.once && !hadNoEffect(error)) throw error;
        await budget.waitAfter(error, call.signal);
      }
    }
  }

  open(call: Call, accept: string): Promise<Answer> {
    return this.request(call, accept, (answer) => answer);
  }

  envelope<T>(call: Call): Promise<{ data: T; meta: wire.Meta }> {
    return this.request(call, mediaJson, async (answer) => {
      const { data, meta } = (await readJson(answer)) as { data?: T; meta?: wire.Meta };
      if (data === undefined || meta === undefined) throw this.#foreign(answer);
      return { data, meta };
    });
  }

  async json<T>(method: string, path: string, { signal }: CallOptions = {}, payload?: unknown): Promise<T> {
    return (await this.envelope<T>({ method, path, signal, payload })).data;
  }

  /** Yields a stream's messages, up to and with the one named `last`. */
  async *messages(answer: Answer, last: string): AsyncGenerator<ServerEvent> {
    let final: ServerEvent | undefined;
    try {
      // Reading on to the end lets the connection be used again.
      for await (const event of serverEvents(answer.body)) {
        if (event.name === 'error') throw fromWire(JSON.parse(event.data), { requestId: requestIdOf(answer) });
        if (event.name === last) final = event;
        else yield event;
      }
    } catch (error) {
      if (!final || !isConnectionFailure(error)) throw error;
    }
    if (!final) throw lost(this.baseUrl, 'the stream ended early');
    yield final;
  }

  /** Is `messages` for a stream that can be opened again after a break, from where `query` says. */
  async *follow(path: string, query: () => Query, last: string, options: WaitOptions): AsyncGenerator<ServerEvent> {
    const [signal, release] = deadline(options);
    try {
      for (let budget = new RetryBudget(this.retryFor); ; ) {
        const answer = await this.open({ method: 'GET', path, query: query(), signal }, mediaEvents);
        try {
          for await (const event of this.messages(answer, last)) {
            budget = new RetryBudget(this.retryFor);
            yield event;
          }
          return;
        } catch (error) {
          await budget.waitAfter(error, signal);
        }
      }
    } finally {
      release();
    }
  }

  async #refusal(answer: Answer): Promise<AgentSpacesError> {
    const { error: failure } = (await readJson(answer)) as Partial<wire.Failure>;
    const error =
      typeof failure?.code === 'string'
        ? fromWire(failure, { status: answer.status, requestId: requestIdOf(answer) })
        : this.#foreign(answer);
    retryAfter.set(error, Number(answer.headers['retry-after']) * 1000 || 0);
    return error;
  }

  #foreign(answer: Answer): ConnectionError {
    const what = `status ${answer.status} and type "${mediaTypeOf(answer)}"`;
    const message = `${this.baseUrl} answered with ${what}, which is not what an Agent Spaces server sends; check the base URL`;
    return new ConnectionError('UNEXPECTED_ANSWER', message, { status: answer.status });
  }
}

function mediaTypeOf(answer: Answer): string {
  return String(answer.headers['content-type'] ?? '').replace(/;.*/, '');
}

function requestIdOf(answer: Answer): string | undefined {
  return answer.headers['x-request-id']?.toString();
}

/** Returns an empty object for what is not JSON. */
async function readJson(answer: Answer): Promise<object> {
  if (mediaTypeOf(answer) !== mediaJson) {
    answer.close();
    return {};
  }
  const text = new TextDecoder().decode(await readAll(answer));
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}
