import type * as wire from './generated/wire.js';
import { type CallOptions, segment, type Transport } from './transport.js';

/** The kernels that `runCode` has started in one space. */
export class Kernels {
  readonly #transport: Transport;
  readonly #root: string;

  constructor(transport: Transport, spacePath: string) {
    this.#transport = transport;
    this.#root = `${spacePath}/kernels`;
  }

  list(options?: CallOptions): Promise<wire.Kernel[]> {
    return this.#transport.json('GET', this.#root, options);
  }

  /** Copies the Python kernel of one context, with all its variables, into a new context. */
  fork(from: string, to: string, options?: CallOptions): Promise<wire.Kernel> {
    return this.#transport.json('POST', `${this.#root}${segment(from)}/fork`, options, { context: to });
  }

  /** Ends a context's kernels, with their state and all that they started. */
  async stop(context = 'default', { signal }: CallOptions = {}): Promise<void> {
    await this.#transport.envelope({ method: 'DELETE', path: this.#root + segment(context), signal, once: true });
  }
}
