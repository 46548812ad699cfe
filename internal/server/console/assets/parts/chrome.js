// What surrounds every page: the top bar, and notices.

import { signOut } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { notices, redraw } from '../lib/loop.js';
import { button } from './controls.js';
import { icon } from './icons.js';

export function brand() {
  return [h('img', { src: '/console/assets/icon.svg', alt: '', width: 26, height: 26 }), 'Agent Spaces'];
}

/**
 * @param {import('../lib/api.js').User} user
 * @param {string} section
 * @param {number} waiting How many approvals.
 */
export function topBar(user, section, waiting) {
  /** @type {(name: string, ...label: import('../lib/dom.js').Child[]) => import('../lib/dom.js').View} */
  const link = (name, ...label) => h('a', { href: `#/${name}`, 'aria-current': name === section && 'page' }, label);
  return h(
    'header.top',
    {},
    h('button.button.skip', { onclick: () => document.querySelector('main')?.focus() }, 'Skip to the content'),
    h('a.brand', { href: '#/spaces' }, brand()),
    h(
      'nav',
      { 'aria-label': 'Sections' },
      link('spaces', 'Spaces'),
      link('approvals', 'Approvals', waiting > 0 && h('span.count', {}, String(waiting))),
      link('tasks', 'Tasks'),
      link('connect', 'Connect'),
    ),
    h(
      'div.row.user',
      {},
      h(
        'span.muted',
        { title: user.admin ? 'An admin key, which sees every space' : 'The key that you signed in with' },
        user.name,
      ),
      button('sign out', 'Sign out', signOut, { class: 'small' }),
    ),
  );
}

export function noticeList() {
  const items = [...notices].map((notice) => {
    const onclick = () => notices.delete(notice) && redraw();
    return h(
      'div.notice',
      { key: notice.key, class: notice.failed && 'bad', role: notice.failed && 'alert' },
      h('p', {}, notice.text),
      h('button.button.quiet.square', { 'aria-label': 'Dismiss', onclick }, icon('close')),
    );
  });
  return h('div.notices', { 'aria-live': 'polite' }, items);
}
