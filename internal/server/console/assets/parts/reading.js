// What the views of a directory and of a file share.

import { explain } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { visible } from '../lib/format.js';
import { pageURL } from '../lib/workspace.js';
import { button, empty } from './controls.js';

/**
 * Something read from a workspace. Reading wakes a space and enters its audit log, so it is not polled,
 * and a paused space is read only when the user says so.
 * @template T
 */
export class Reading {
  /** @type {T | undefined} */
  value;
  #problem = '';
  #read;

  /** @param {() => Promise<T>} read */
  constructor(read) {
    this.#read = read;
  }

  /** @param {Wire.Space} space */
  async once({ status }) {
    if (!this.value && !this.#problem && status !== 'paused' && status !== 'destroyed') await this.again();
  }

  async again() {
    try {
      this.value = await this.#read();
      this.#problem = '';
    } catch (error) {
      this.#problem = explain(error);
    }
  }

  /**
   * Says why there is nothing to show, if that is known.
   * @param {Wire.Space} space
   */
  obstacle({ status }) {
    const retry = (/** @type {string} */ label) => button('read files', label, () => this.again());
    if (status === 'destroyed') return empty('directory', 'The files are gone', 'They were destroyed with the space.');
    if (this.#problem) return empty('directory', 'This cannot be read', this.#problem, retry('Try again'));
    if (status !== 'paused' || this.value) return undefined;
    return empty(
      'directory',
      'The space is paused',
      'Its files are kept, and reading them wakes it.',
      retry('Wake it'),
    );
  }
}

/**
 * @param {string} spaceId
 * @param {string} path
 */
export function breadcrumbs(spaceId, path) {
  const names = path.split('/').filter(Boolean);
  const crumbs = ['workspace', ...names].map((name, depth) =>
    depth === names.length
      ? h('strong', { 'aria-current': 'location' }, visible(name))
      : [
          h('a', { href: pageURL(spaceId, names.slice(0, depth).join('/'), true) }, visible(name)),
          h('span.muted', {}, ' / '),
        ],
  );
  return h('nav.breadcrumbs', { 'aria-label': 'Path' }, crumbs);
}
