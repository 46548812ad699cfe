// What a program printed or displayed. All of it is hostile: it becomes text, an image, or a sandboxed frame's content.

import { h } from '../lib/dom.js';
import { plain, plural } from '../lib/format.js';
import { save } from '../lib/save.js';
import { guardingApprovals } from './approval.js';
import { button } from './controls.js';

// A browser lays out a megabyte of text slowly, so more than this is offered as a file.
const shownCharacters = 40_000;
const shownResults = 50;
const maxFrameHeight = 560;

export const imageTypes = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

/**
 * @param {string | undefined} text
 * @param {string} [kind] A class, such as stderr.
 */
export function output(text, kind) {
  if (!text?.trim()) return undefined;
  const omitted = text.length - shownCharacters;
  if (omitted <= 0) return h('pre.output', { class: kind }, plain(text));
  const [head, tail] = [text.slice(0, shownCharacters / 2), text.slice(-shownCharacters / 2)];
  return [
    h(
      'pre.output',
      { class: kind },
      `${plain(head)}\n\n… ${plural(omitted, 'character')} left out …\n\n${plain(tail)}`,
    ),
    button('save output', 'Download all of it', () => save('output.txt', text), { class: 'small' }),
  ];
}

/**
 * Shows a cell's prints and results in their order.
 * @param {Wire.CodeEvent} event
 */
export function cellOutputs({ stdout, stderr, results = [], outputs }) {
  const omitted = results.length - shownResults;
  // An event from an older version has no outputs, and neither has one whose cell cleared all that it printed.
  const parts = outputs ?? [
    { type: 'stdout', text: stdout },
    { type: 'stderr', text: stderr },
    ...results.map((_, index) => ({ type: 'result', index })),
  ];
  return [
    omitted > 0 && h('p.muted', {}, `${plural(omitted, 'earlier result')} left out.`),
    parts.map((/** @type {{type: string, text?: string, index?: number}} */ { type, text, index = 0 }) =>
      type === 'result'
        ? index >= omitted && result(results[index] ?? {})
        : output(text, type === 'stderr' ? type : undefined),
    ),
  ];
}

/**
 * Shows the richest form of one of a cell's results.
 * @param {Record<string, unknown>} forms By MIME type.
 */
function result(forms) {
  const text = (/** @type {string} */ type) => (typeof forms[type] === 'string' ? forms[type] : undefined);
  const imageType = imageTypes.find(text);
  if (imageType)
    return image(`data:${imageType};base64,${text(imageType)}`, text('text/plain')?.slice(0, 200) ?? 'A plot');
  const markup = text('image/svg+xml') ?? text('text/html');
  if (markup) return frame(markup);
  return output(
    text('text/markdown') ?? text('text/plain') ?? JSON.stringify(forms['application/json'] ?? forms, null, 2),
  );
}

/**
 * @param {string} src
 * @param {string} alt
 */
export function image(src, alt) {
  return h('img.plot', { src, alt });
}

/** @param {string} markup HTML or SVG. */
export function frame(markup) {
  return h('iframe.result', {
    title: 'A result from the space',
    // The one script is the frame's own. Without allow-same-origin, it can reach neither this page nor its session.
    sandbox: 'allow-scripts',
    loading: 'lazy',
    src: '/console/assets/frame.html',
    onload: (/** @type {{target: HTMLIFrameElement}} */ { target }) => target.contentWindow?.postMessage(markup, '*'),
  });
}

addEventListener('message', ({ source, data }) => {
  const sender = [...document.querySelectorAll('iframe')].find((each) => each.contentWindow === source);
  if (sender && data > 0)
    guardingApprovals(() => sender.style.setProperty('height', `${Math.min(data, maxFrameHeight)}px`));
});
