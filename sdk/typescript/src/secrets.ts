import type * as wire from './generated/wire.js';
import { type Listing, type ListOptions, listing } from './listing.js';
import { type CallOptions, segment, type Transport } from './transport.js';

/** Values that code in a space can send to some hosts, and cannot read. */
export class Secrets {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Stores or replaces one. A new space's `secrets` option grants it. */
  async set(name: string, { signal, ...payload }: wire.SecretOptions & CallOptions): Promise<wire.Secret> {
    const path = `/secrets${segment(name)}`;
    return (await this.#transport.envelope<wire.Secret>({ method: 'PUT', path, signal, payload, once: true })).data;
  }

  /** The key's secrets by name, without their values. */
  list(options: ListOptions = {}): Listing<wire.Secret> {
    const identify = (secret: wire.Secret) => secret.name;
    return listing(this.#transport, { path: '/secrets', identify, wrap: (secret) => secret }, options);
  }

  /** Spaces that were granted it lose it at once. */
  async delete(name: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#transport.envelope({ method: 'DELETE', path: `/secrets${segment(name)}`, signal, once: true });
  }
}
