// One exchange, on node:http. fetch gives up on an answer after five minutes on
// both runtimes, and a request may take longer, as when it pulls an image.
import * as http from 'node:http';
import * as https from 'node:https';
import { ConnectionError, messageOf } from './errors.js';

export type Body = Uint8Array | AsyncIterable<Uint8Array | string>;

export interface Exchange {
  method: string;
  url: string;
  headers: Record<string, string>;
  body: Body | undefined;
  direct: boolean;
  signal: AbortSignal | undefined;
}

export interface Answer {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** Leaving it early closes the connection. */
  body: AsyncIterable<Uint8Array>;
  close(): void;
}

// Unlike the global agents, these are never set up to use a proxy.
const directAgents = { http: new http.Agent({ keepAlive: true }), https: new https.Agent({ keepAlive: true }) };

export function lost(url: string, cause: unknown): ConnectionError {
  const message = `the connection to ${new URL(url).origin} failed (${messageOf(cause)}); check that the server is running`;
  return new ConnectionError('CONNECTION_FAILED', message, { cause });
}

export function exchange({ method, url, headers, body, direct, signal }: Exchange): Promise<Answer> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const secure = url.startsWith('https:');
    const request = (secure ? https : http).request(url, {
      method,
      headers: body instanceof Uint8Array ? { ...headers, 'content-length': body.byteLength } : headers,
      agent: direct ? directAgents[secure ? 'https' : 'http'] : undefined,
    });
    let response: http.IncomingMessage | undefined;
    const explain = (cause: unknown) => (signal?.aborted ? signal.reason : lost(url, cause));
    const close = () => {
      signal?.removeEventListener('abort', abort);
      if (response?.readableEnded && request.writableEnded) return; // the connection can be used again
      response?.destroy();
      request.destroy();
    };
    const fail = (error: unknown) => {
      if (response) return; // its reader hears of a break
      reject(error);
      close();
    };
    const abort = () => {
      reject(signal?.reason);
      close();
    };
    async function* read(from: http.IncomingMessage): AsyncGenerator<Uint8Array> {
      try {
        yield* from;
        signal?.throwIfAborted();
      } catch (cause) {
        throw explain(cause);
      } finally {
        close();
      }
    }
    signal?.addEventListener('abort', abort);
    request.on('error', (cause) => fail(explain(cause)));
    request.on('response', (incoming) => {
      response = incoming;
      resolve({ status: incoming.statusCode ?? 0, headers: incoming.headers, body: read(incoming), close });
    });
    if (body === undefined || body instanceof Uint8Array) request.end(body);
    else pump(body, request).catch(fail);
  });
}

/** Fails only with the source's own error, and then leaves the body unfinished, so that nothing is stored. */
async function pump(source: AsyncIterable<Uint8Array | string>, request: http.ClientRequest): Promise<void> {
  let wake = () => {};
  request.on('drain', () => wake()).on('close', () => wake());
  for await (const chunk of source) {
    if (request.destroyed) return;
    if (request.write(chunk)) continue;
    await new Promise<void>((resolve) => {
      wake = resolve;
    });
  }
  request.end();
}

export async function readAll({ body }: Answer): Promise<Uint8Array<ArrayBuffer>> {
  const chunks: Uint8Array[] = [];
  for await (const chunk of body) chunks.push(chunk);
  // Buffer.concat may return a part of a pool, and so show other data through .buffer.
  const whole = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.byteLength, 0));
  let offset = 0;
  for (const chunk of chunks) {
    whole.set(chunk, offset);
    offset += chunk.byteLength;
  }
  return whole;
}

export function toStream(answer: Answer): ReadableStream<Uint8Array> {
  const chunks = answer.body[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const next = await chunks.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: answer.close,
  });
}
