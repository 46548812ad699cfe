// The small pieces that every page uses.

import { h } from '../lib/dom.js';
import { relative } from '../lib/format.js';
import { act, busy, notify } from '../lib/loop.js';
import { icon } from './icons.js';

/** @import { Child, Props } from '../lib/dom.js' */

/**
 * A button that shows that its action is under way. It is never disabled, which would drop the keyboard's focus.
 * @param {string} name Tells this action from all others.
 * @param {Child} label
 * @param {(click: MouseEvent) => unknown} action
 * @param {Props} props
 */
export function button(name, label, action, props = {}) {
  return h(
    'button.button',
    { type: 'button', 'aria-busy': `${busy.has(name)}`, onclick: (click) => act(name, () => action(click)), ...props },
    label,
  );
}

/**
 * @param {import('./icons.js').Icon} name
 * @param {string} label
 * @param {() => unknown} action
 */
export function iconButton(name, label, action) {
  return button(label, icon(name), action, { class: 'quiet square', title: label, 'aria-label': label });
}

/**
 * @param {string} url
 * @param {Child} label
 */
export function outsideLink(url, label) {
  return h('a.button', { href: url, target: '_blank', rel: 'noopener noreferrer' }, label, icon('outside'));
}

/**
 * @param {string} what
 * @param {string} text
 */
export function copyable(what, text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => notify(`Copied ${what}.`));
  // Over plain HTTP a browser gives only localhost a clipboard.
  return h('div.copyable', {}, h('code', {}, text), isSecureContext && iconButton('copy', `Copy ${what}`, copy));
}

const tones = {
  good: ['ready', 'completed', 'verified', 'ran', 'allowed', 'approved'],
  active: ['running', 'creating'],
  warn: ['awaiting_approval', 'asked', 'interrupted'],
  bad: ['error', 'failed', 'denied'],
};

/** @param {string} status */
export function toneOf(status) {
  return Object.entries(tones).find(([, statuses]) => statuses.includes(status))?.[0];
}

/** @param {string} status */
export function badge(status, label = status.replaceAll('_', ' ')) {
  return h('span.badge', { class: toneOf(status) }, label);
}

/** @param {string} timestamp */
export function time(timestamp, text = relative(timestamp)) {
  return h('time', { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, text);
}

/**
 * @param {Child} title
 * @param {Child} about
 * @param {Child[]} actions
 */
export function heading(title, about, ...actions) {
  return h('header.heading', {}, h('div', {}, h('h1', {}, title), h('p.muted', {}, about)), h('div.row', {}, actions));
}

/**
 * Says why there is nothing here, and how something comes to be.
 * @param {import('./icons.js').Icon} name
 * @param {string} title
 * @param {Child} advice
 * @param {Child[]} more
 */
export function empty(name, title, advice, ...more) {
  return h('div.empty', { key: 'empty' }, icon(name), h('h2', {}, title), h('p.muted', {}, advice), more);
}

/**
 * @template T
 * @param {{name: string, class?: string, cell: (item: T) => Child}[]} columns
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 */
export function table(columns, items, keyOf) {
  const head = columns.map((column) => h('th', { scope: 'col', class: column.class }, h('span', {}, column.name)));
  const cells = (/** @type {T} */ item) => columns.map((column) => h('td', { class: column.class }, column.cell(item)));
  const rows = items.map((item) => h('tr', { key: keyOf(item) }, cells(item)));
  return h('div.card', { key: 'table' }, h('table', {}, h('thead', {}, h('tr', {}, head)), h('tbody', {}, rows)));
}

/** @param {Record<string, Child>} entries Those with no value are left out. */
export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => value);
  return h(
    'dl.facts',
    {},
    given.map(([name, value]) => h('div', { key: name }, h('dt', {}, name), h('dd', {}, value))),
  );
}

/** @param {string[]} values */
export function options(...values) {
  return values.map((value) => h('option', { value }, value));
}
