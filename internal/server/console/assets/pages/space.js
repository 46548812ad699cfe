// A space: its state and its controls, above one of its tabs.

import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { nameOf } from '../lib/format.js';
import { redraw } from '../lib/loop.js';
import { badge, button, heading, time } from '../parts/controls.js';
import { ask } from '../parts/dialog.js';
import { gauges, sample } from '../parts/usage.js';
import { auditTab } from './space-audit.js';
import { detailsTab } from './space-details.js';
import { fileTab } from './space-file.js';
import { filesTab } from './space-files.js';
import { Links } from './space-links.js';
import { runsTab } from './space-runs.js';

/** @typedef {{load?: (space: Wire.Space) => Promise<unknown>, view: (space: Wire.Space) => import('../lib/dom.js').Child}} Tab */

/** @type {{id: string, links: Links, space?: Wire.Space, usage?: import('../parts/usage.js').Sample} | undefined} */
let lastOpened;

/** @type {Record<string, (id: string, path: string) => Tab>} */
const tabs = { files: filesTab, file: fileTab, audit: auditTab, details: detailsTab };

/**
 * @param {string} id
 * @returns {import('../lib/loop.js').Page}
 */
export function spacePage(id, tabName = '', escapedPath = '') {
  // What stands above the tabs stays while the user moves between them.
  if (lastOpened?.id !== id) lastOpened = { id, links: new Links(id) };
  const state = lastOpened;
  const tab = (tabs[tabName] ?? runsTab)(id, unescaped(escapedPath));

  async function load() {
    /** @type {Wire.Space} */
    const space = await call('GET', `/v1/spaces/${id}`);
    state.space = space;
    if (space.status === 'paused' && !space.frozen) state.links.forgetDesktop();
    [state.usage] = await Promise.all([sample(space, state.usage), tab.load?.(space).then(redraw)]);
  }

  /** @type {(name: string, label: string) => import('../lib/dom.js').View} */
  const tabLink = (name, label) =>
    h(
      'a',
      { href: `#/spaces/${id}/${name}`, 'aria-current': name === (tabName === 'file' ? 'files' : tabName) && 'page' },
      label,
    );

  function view() {
    const { space, usage, links } = state;
    if (!space) return undefined;
    const alive = space.status !== 'destroyed';
    const status = badge(space.status, space.frozen ? 'frozen' : undefined);
    return [
      heading([h('span', {}, nameOf(space)), status], summary(space), alive && controls(space)),
      alive &&
        h(
          'section.card',
          { 'aria-label': 'Resources and links' },
          h('div.gauges', {}, Object.values(gauges(space, usage))),
          links.view(usage?.ports ?? []),
        ),
      h(
        'nav.tabs',
        { 'aria-label': 'This space' },
        tabLink('', 'Runs'),
        tabLink('files', 'Files'),
        tabLink('audit', 'Audit log'),
        tabLink('details', 'Details'),
      ),
      h('div.stack', { key: `${tabName}/${escapedPath}` }, tab.view(space) || h('p.loading', {}, 'Loading…')),
    ];
  }
  return { key: id, title: () => (state.space ? nameOf(state.space) : 'Space'), load, view };
}

/** @param {string} escaped */
function unescaped(escaped) {
  try {
    return decodeURIComponent(escaped);
  } catch {
    return escaped; // typed by hand, with a bare percent sign
  }
}

/** @param {Wire.Space} space */
function summary({ image, policy, destroyedAt, expiresAt }) {
  const end = destroyedAt ? [' · destroyed ', time(destroyedAt)] : expiresAt && [' · expires ', time(expiresAt)];
  return [`${image} image · ${policy} policy`, end];
}

/** @param {Wire.Space} space */
function controls(space) {
  const path = `/v1/spaces/${space.id}`;
  const pause = () =>
    ask(
      { title: `Pause ${nameOf(space)}?`, verb: 'Pause', submit: () => call('POST', `${path}/pause`) },
      h('p.muted', {}, 'Its processes end and its files stay. It wakes when it is next used.'),
    );
  const freeze = () => call('POST', `${path}/pause`, { keepProcesses: true });
  const destroy = () =>
    ask(
      { title: `Destroy ${nameOf(space)}?`, verb: 'Destroy', danger: true, submit: () => call('DELETE', path) },
      h('p.muted', {}, 'Its files and processes are gone for good. Its runs and its audit log stay.'),
    );
  return [
    space.expiresAt && button('extend', 'Add an hour', () => call('POST', `${path}/extend`, { duration: 3600 })),
    space.status !== 'paused' &&
      button('freeze', 'Freeze', freeze, { title: 'Pause it, and keep its processes for its next use' }),
    (space.status !== 'paused' || space.frozen) && button('pause', 'Pause', pause),
    button('destroy', 'Destroy', destroy, { class: 'bad' }),
  ];
}
