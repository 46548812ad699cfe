import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { busy } from '../lib/loop.js';
import { button, copyable, outsideLink } from '../parts/controls.js';
import { icon } from '../parts/icons.js';

/** The ways into a space from a browser. Each URL is a credential, so none is made until it is asked for. */
export class Links {
  /** @type {Wire.Desktop | undefined} */
  #desktop;
  /** @type {Map<number, Wire.Preview>} */
  #previews = new Map();
  #path;

  /** @param {string} spaceId */
  constructor(spaceId) {
    this.#path = `/v1/spaces/${spaceId}`;
  }

  forgetDesktop() {
    this.#desktop = undefined;
  }

  /** @param {number[]} ports Those that something listens on. */
  view(ports) {
    const previews = ports.length > 0 ? ports.map((port) => this.#preview(port)) : h('span.muted', {}, 'No port is listening');
    return h('div.links', {}, h('div.row', {}, this.#desktopLinks()), h('div.row', {}, h('span.name', {}, 'Previews'), previews));
  }

  #desktopLinks() {
    const desktop = this.#desktop;
    if (desktop) {
      return [
        outsideLink(desktop.vncUrl, [icon('desktop'), 'Desktop']),
        outsideLink(desktop.editorUrl, [icon('code'), 'Editor']),
        copyable('the DevTools URL', desktop.cdpUrl),
      ];
    }
    const start = async () => {
      this.#desktop = await call('POST', `${this.#path}/desktop`);
    };
    const name = `desktop ${this.#path}`;
    return button(name, [icon('desktop'), busy.has(name) ? 'Starting the desktop…' : 'Desktop and editor'], start);
  }

  /** @param {number} port */
  #preview(port) {
    const open = async () => {
      let preview = this.#previews.get(port);
      if (!preview || Date.parse(preview.expiresAt) < Date.now() + 600_000) {
        preview = /** @type {Wire.Preview} */ (await call('POST', `${this.#path}/previews`, { port }));
        this.#previews.set(port, preview);
      }
      // Should the browser block a window that comes after a request, the next click needs none.
      window.open(preview.url, '_blank', 'noopener,noreferrer');
    };
    return button(`preview ${port}`, [String(port), icon('outside')], open, { key: port, 'aria-label': `Preview port ${port}` });
  }
}
