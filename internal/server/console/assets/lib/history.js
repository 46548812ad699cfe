// A space's runs, kept up to date without fetching their output and plots again and again.
//
// Every operation leaves a decision in the audit log before it starts. So the newest decision tells whether
// anything has happened, and decisions supply what events lack: a cell's code, and the command now running.

import { call, list } from './api.js';

const pageSize = 20;

export class History {
  /** @type {Wire.Run[] | undefined} Newest first. */
  runs;
  hasMore = false;
  /** @type {Map<string, Map<string, Wire.AuditEntry>>} By run, then by operation. */
  #decisions = new Map();
  /** @type {string | undefined} */
  #lastDecided;
  #kept = 5 * pageSize;
  #path;

  /** @param {string} spaceId */
  constructor(spaceId) {
    this.#path = `/v1/spaces/${spaceId}`;
  }

  /** @param {Wire.Run} run */
  decisionsOf(run) {
    return this.#decisions.get(run.id) ?? new Map();
  }

  async update() {
    const decided = (await list(`${this.#path}/audit`, { kind: 'decision', limit: 1 })).items[0]?.timestamp;
    const unfinished = this.runs?.filter((run) => !run.completedAt) ?? [];
    if (!this.runs || decided !== this.#lastDecided) await this.#catchUp();
    this.#lastDecided = decided;
    /** @type {Wire.Run[]} */
    const fresh = await Promise.all(unfinished.map((run) => call('GET', `${this.#path}/runs/${run.id}`)));
    this.runs = this.runs?.map((run) => fresh.find(({ id }) => id === run.id) ?? run);
  }

  async extend() {
    const { items, hasMore } = await list(`${this.#path}/runs`, { limit: pageSize, offset: this.runs?.length ?? 0 });
    await this.#readDecisions(items.at(-1)?.startedAt, 1000);
    this.runs = [...(this.runs ?? []), ...items.filter((run) => !this.#knows(run))];
    this.hasMore = hasMore;
    this.#kept += pageSize;
  }

  /** @param {Wire.Run} run */
  #knows(run) {
    return this.runs?.some(({ id }) => id === run.id);
  }

  async #catchUp() {
    let page = await list(`${this.#path}/runs`, { limit: this.runs ? 3 : pageSize });
    const joins = () => page.items.some((run) => this.#knows(run));
    if (this.runs && page.hasMore && !joins()) page = await list(`${this.#path}/runs`, { limit: pageSize });
    await this.#readDecisions(this.#lastDecided ?? page.items.at(-1)?.startedAt, 100);
    // A burst of more than a page would leave a gap, so the older runs then give way.
    const older = joins() ? (this.runs ?? []).filter((run) => !page.items.some(({ id }) => id === run.id)) : [];
    const runs = [...page.items, ...older];
    this.hasMore = runs.length > this.#kept || (older.length > 0 ? this.hasMore : page.hasMore);
    this.runs = runs.slice(0, this.#kept);
    for (const { id } of runs.slice(this.#kept)) this.#decisions.delete(id);
  }

  /**
   * Reads back to a time, or for five pages.
   * @param {string | undefined} since
   * @param {number} limit
   */
  async #readDecisions(since, limit) {
    for (let offset = 0; since && offset < 5 * limit; offset += limit) {
      const { items, hasMore } = await list(`${this.#path}/audit`, { kind: 'decision', limit, offset });
      for (const entry of items.filter(({ runId }) => runId)) {
        const ofRun = this.#decisions.get(entry.runId) ?? new Map();
        this.#decisions.set(entry.runId, ofRun.set(entry.operationId, entry));
      }
      if (!hasMore || Date.parse(items.at(-1).timestamp) < Date.parse(since)) return;
    }
  }
}
