import { list } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { refresh } from '../lib/loop.js';
import { options } from './controls.js';

/**
 * One page of a list of the API's, with the controls that filter it and turn its pages.
 * @template T
 */
export class Listing {
  /** @type {T[] | undefined} */
  items;
  #hasMore = false;
  #offset = 0;
  /** @type {Record<string, string>} */
  #filters = {};
  #path;
  #limit;

  /** @param {string} path */
  constructor(path, limit = 20) {
    this.#path = path;
    this.#limit = limit;
  }

  /** Whether an empty page may hide items. */
  get narrowed() {
    return this.#offset > 0 || Object.values(this.#filters).some(Boolean);
  }

  async load() {
    const page = await list(this.#path, { ...this.#filters, limit: this.#limit, offset: this.#offset });
    this.items = page.items;
    this.#hasMore = page.hasMore;
  }

  /**
   * @param {string} parameter
   * @param {string} noun
   * @param {string[]} values
   */
  filter(parameter, noun, values) {
    const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) => {
      this.#filters[parameter] = target.value;
      this.#turnTo(0);
    };
    return h(
      'select',
      { 'aria-label': `Filter by ${noun}`, onchange },
      h('option', { value: '' }, `Any ${noun}`),
      options(...values),
    );
  }

  pager() {
    /** @type {(label: string, possible: boolean, step: number) => import('../lib/dom.js').View} */
    const turn = (label, possible, step) =>
      h(
        'button.button',
        { 'aria-disabled': `${!possible}`, onclick: () => possible && this.#turnTo(this.#offset + step) },
        label,
      );
    if (this.#offset === 0 && !this.#hasMore) return undefined;
    return h(
      'nav.row.pager',
      { 'aria-label': 'Pages' },
      turn('Newer', this.#offset > 0, -this.#limit),
      turn('Older', this.#hasMore, this.#limit),
    );
  }

  /** @param {number} offset */
  #turnTo(offset) {
    this.#offset = offset;
    refresh();
  }
}
