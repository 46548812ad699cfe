import type * as wire from './generated/wire.js';
import { type Listing, type ListOptions, listing } from './listing.js';
import { type CallOptions, segment, type Transport, type WaitOptions } from './transport.js';
import { show, View } from './view.js';

/** A job for which the server's model writes a program, and corrects it until it works. */
export class Task extends View<wire.Task> {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, data: wire.Task) {
    super(data);
    this.#transport = transport;
    this.#path = `/tasks${segment(data.id)}`;
  }

  /** Whether it ended with a program that works. */
  get succeeded(): boolean {
    return this.status === 'verified' || this.status === 'ran';
  }

  /** Yields its steps, past and to come, but for the first `from`. Leaving early does not stop it. */
  async *follow({ from = 0, ...options }: WaitOptions & { from?: number } = {}): AsyncGenerator<wire.TaskEvent, void> {
    const query = () => ({ from });
    for await (const { name, data } of this.#transport.follow(`${this.#path}/events`, query, 'task', options)) {
      if (name === 'task') show(this, JSON.parse(data));
      if (name !== 'event') continue;
      from++;
      yield JSON.parse(data);
    }
  }

  /** Returns once it has ended. */
  async wait(options: WaitOptions = {}): Promise<this> {
    for await (const _ of this.follow(options));
    return this;
  }

  /** Continues a task that failed or was interrupted. */
  async resume({ signal, ...how }: wire.TaskResumption & CallOptions = {}): Promise<this> {
    return show(this, await this.#transport.json('POST', `${this.#path}/resume`, { signal }, how));
  }

  async cancel(options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('POST', `${this.#path}/cancel`, options));
  }

  async refresh(options?: CallOptions): Promise<this> {
    return show(this, await this.#transport.json('GET', this.#path, options));
  }
}

export class Tasks {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Returns at once, and the task goes on in the background. */
  async create({ signal, ...task }: wire.TaskOptions & CallOptions): Promise<Task> {
    return this.#wrap(await this.#transport.json('POST', '/tasks', { signal }, task));
  }

  async get(id: string, options?: CallOptions): Promise<Task> {
    return this.#wrap(await this.#transport.json('GET', `/tasks${segment(id)}`, options));
  }

  /** Newest first. */
  list(options: ListOptions & { status?: wire.Task['status'] } = {}): Listing<Task> {
    const query = { status: options.status };
    return listing(this.#transport, { path: '/tasks', query, identify: ({ id }) => id, wrap: this.#wrap }, options);
  }

  readonly #wrap = (data: wire.Task) => new Task(this.#transport, data);
}
