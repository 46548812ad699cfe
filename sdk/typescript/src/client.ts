import { Capabilities } from './capabilities.js';
import type { ClientOptions } from './endpoint.js';
import type * as wire from './generated/wire.js';
import { Images } from './images.js';
import { observe, type Run, type RunOptions, streamRun } from './run.js';
import { Secrets } from './secrets.js';
import { Spaces } from './space.js';
import { Tasks } from './task.js';
import { Transport } from './transport.js';

/** A client of one server. Making it sends no request, and it needs no closing. */
export class AgentSpaces {
  readonly baseUrl: string;
  readonly spaces: Spaces;
  readonly tasks: Tasks;
  readonly images: Images;
  readonly secrets: Secrets;
  readonly capabilities: Capabilities;
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
    this.baseUrl = this.#transport.baseUrl;
    this.spaces = new Spaces(this.#transport);
    this.tasks = new Tasks(this.#transport);
    this.images = new Images(this.#transport);
    this.secrets = new Secrets(this.#transport);
    this.capabilities = new Capabilities(this.#transport);
  }

  /** Runs operations in a fresh space, which is then destroyed. What needs approval is denied. */
  run(message: wire.OneShot, options: Omit<RunOptions, 'onApproval'> = {}): Promise<Run> {
    return observe(streamRun(this.#transport, '/runs', message, options), options);
  }
}
