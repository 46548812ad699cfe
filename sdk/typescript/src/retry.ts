import { setTimeout } from 'node:timers/promises';
import { AgentSpacesError } from './errors.js';

/** Bounds the tries at a server that is down, so that a wrong address is soon reported. */
const maxFailures = 5;

/** The waits that servers asked for with their refusals, in milliseconds. */
export const retryAfter = new WeakMap<AgentSpacesError, number>();

export function isConnectionFailure(error: unknown): boolean {
  if (!(error instanceof AgentSpacesError) || error.code !== 'CONNECTION_FAILED') return false;
  const { code = '' } = (error.cause ?? {}) as { code?: string };
  return !/CERT|SSL|TLS|EPROTO|UNABLE_TO/.test(code); // what is wrong with TLS stays wrong
}

/** Tells whether the same request may fare better later. */
export function isRetryable(error: unknown): error is AgentSpacesError {
  return (
    isConnectionFailure(error) ||
    (error instanceof AgentSpacesError && [429, 502, 503, 504].includes(error.status ?? 0))
  );
}

/** Tells whether the request was turned away, or never sent. */
export function hadNoEffect(error: unknown): boolean {
  if (!(error instanceof AgentSpacesError)) return false;
  const { code = '' } = (error.cause ?? {}) as { code?: string };
  return error.status === 429 || error.status === 503 || ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN'].includes(code);
}

/** The wait before a try that follows so many others, spread so that clients do not return together. */
export function backoff(tries: number, atLeast = 0): number {
  return Math.max(atLeast, Math.min(200 * 2 ** tries, 5000)) * (1 + Math.random() / 4);
}

export async function sleep(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  await setTimeout(milliseconds, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Counts the failures of one request against its budget. */
export class RetryBudget {
  #left: number;
  #tries = 0;
  #failures = 0;

  constructor(retryFor: number) {
    this.#left = retryFor;
  }

  /** Waits until it is time for another try, or throws the error if there is to be none. */
  async waitAfter(error: unknown, signal: AbortSignal | undefined): Promise<void> {
    if (!isRetryable(error) || this.#left <= 0 || (error.status !== 429 && ++this.#failures === maxFailures))
      throw error;
    const wait = Math.min(this.#left, backoff(this.#tries++, retryAfter.get(error)));
    this.#left -= wait;
    await sleep(wait, signal);
  }
}
