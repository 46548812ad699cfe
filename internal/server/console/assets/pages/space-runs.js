// A space's timeline, and the box that adds to it.

import { h } from '../lib/dom.js';
import { History } from '../lib/history.js';
import { begin } from '../lib/live.js';
import { act, busy, redraw } from '../lib/loop.js';
import { button, empty, options } from '../parts/controls.js';
import { runItem } from '../parts/run.js';

/**
 * @param {string} id
 * @returns {import('./space.js').Tab}
 */
export function runsTab(id) {
  const history = new History(id);
  const box = commandBox();

  /** @param {Wire.Space} space */
  function view(space) {
    if (!history.runs) return undefined;
    const alive = space.status !== 'destroyed';
    const items = history.runs.map((run) => runItem(run, history.decisionsOf(run)));
    const advice = alive
      ? 'What an agent runs here appears as it happens. Try a command above.'
      : 'Nothing ran in this space.';
    return [
      alive && box(space),
      items.length > 0
        ? h('ol.timeline', { 'aria-label': 'Runs, newest first' }, items)
        : empty('shell', 'No runs yet', advice),
      history.hasMore &&
        h(
          'div.row.pager',
          {},
          button('older runs', 'Show older runs', () => history.extend()),
        ),
    ];
  }
  return { load: () => history.update(), view };
}

function commandBox() {
  /** A cell's language, or empty for a command. */
  let language = '';
  /** @type {string[]} What was sent, oldest first. */
  const sent = [];

  /**
   * @param {Wire.Space} space
   * @param {HTMLTextAreaElement} input
   */
  async function run(space, input) {
    const text = input.value;
    if (!text.trim()) return;
    // Someone is watching who can cancel, so it gets all the time that the policy allows.
    const operation = {
      ...(language ? { type: 'code', language, code: text } : { type: 'shell', command: text }),
      timeout: space.maxTimeout,
    };
    input.value = '';
    try {
      await begin(`/v1/spaces/${space.id}/runs`, { operations: [operation] });
    } catch (error) {
      input.value ||= text;
      throw error;
    }
    if (sent.includes(text)) sent.splice(sent.indexOf(text), 1);
    sent.push(text);
  }

  /** @param {KeyboardEvent & {target: HTMLTextAreaElement}} event */
  function onkeydown(event) {
    const { key, target: input } = event;
    if (event.isComposing) return;
    const place = input.value === '' ? sent.length : sent.indexOf(input.value);
    if (key === 'Enter' && (event.ctrlKey || event.metaKey || !(language || event.shiftKey))) {
      event.preventDefault();
      input.form?.requestSubmit();
    } else if ((key === 'ArrowUp' && place > 0) || (key === 'ArrowDown' && place >= 0)) {
      event.preventDefault();
      input.value = sent[place + (key === 'ArrowUp' ? -1 : 1)] ?? '';
    }
  }

  /** @param {{target: HTMLSelectElement}} event */
  function onchange({ target }) {
    language = target.value === 'Shell' ? '' : target.value.toLowerCase();
    redraw();
  }

  return (/** @type {Wire.Space} */ space) => {
    const onsubmit = (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
      event.preventDefault();
      act('run', () => run(space, event.target.command));
    };
    const placeholder = language ? 'Code, then Ctrl+Enter' : 'Run a command';
    return h(
      'form.command',
      { onsubmit },
      h(
        'select',
        { 'aria-label': 'Language', onchange },
        options('Shell', 'Python', 'JavaScript', 'TypeScript', 'Bash'),
      ),
      h('textarea', {
        name: 'command',
        'aria-label': 'Command',
        placeholder,
        rows: 1,
        spellcheck: 'false',
        autocapitalize: 'off',
        onkeydown,
      }),
      h('button.button.solid', { 'aria-busy': `${busy.has('run')}` }, 'Run'),
    );
  };
}
