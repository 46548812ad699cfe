import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { busy } from '../lib/loop.js';
import { button, copyable, outsideLink } from '../parts/controls.js';
import { icon } from '../parts/icons.js';

// From here up are the ports that the system hands out, as to a Jupyter kernel, and the desktop's own.
const firstIncidentalPort = 32768;

/** The ways into a space from a browser. Each URL is a credential, so none is made until it is asked for. */
export class Links {
  /** @type {Wire.Desktop | undefined} */
  #desktop;
  /** @type {Map<number, Wire.Preview>} */
  #previews = new Map();
  #allPorts = false;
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
    const shown = ports.filter((port) => this.#allPorts || port < firstIncidentalPort);
    const hidden = ports.length - shown.length;
    const showAll = () => {
      this.#allPorts = true;
    };
    const previews = [
      shown.map((port) => this.#preview(port)),
      hidden > 0 &&
        button('all ports', plural(hidden, 'high port'), showAll, {
          class: 'quiet',
          title: `Show the ports from ${firstIncidentalPort} up`,
        }),
      ports.length === 0 && h('span.muted.small', {}, 'appear when a program listens on a port'),
    ];
    return h(
      'div.links',
      {},
      h('div.row', {}, this.#desktopLinks()),
      h('div.row', {}, h('span.name', {}, 'Previews'), previews),
    );
  }

  #desktopLinks() {
    const desktop = this.#desktop;
    if (desktop && Date.parse(desktop.expiresAt) > Date.now()) {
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
    return button(`preview ${port}`, [String(port), icon('outside')], open, {
      key: port,
      'aria-label': `Preview port ${port}`,
    });
  }
}
