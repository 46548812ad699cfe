import type * as wire from './generated/wire.js';
import { type CallOptions, segment, type Transport } from './transport.js';

/** The shells that `exec` has started in one space, for commands with a `session`. */
export class Sessions {
  readonly #transport: Transport;
  readonly #root: string;

  constructor(transport: Transport, spacePath: string) {
    this.#transport = transport;
    this.#root = `${spacePath}/sessions`;
  }

  list(options?: CallOptions): Promise<wire.Session[]> {
    return this.#transport.json('GET', this.#root, options);
  }

  /** Ends a session, with its state and all that its commands started. */
  async stop(name: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#transport.envelope({ method: 'DELETE', path: this.#root + segment(name), signal, once: true });
  }
}
