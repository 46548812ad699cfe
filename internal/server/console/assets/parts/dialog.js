import { explain } from '../lib/api.js';
import { h, render } from '../lib/dom.js';
import { notify, refresh } from '../lib/loop.js';

/**
 * Opens a modal form. It closes once submit has succeeded, and otherwise shows why it has not.
 * @param {{title: string, verb: string, danger?: boolean, submit: (values: Record<string, string>) => unknown}} question
 * @param {import('../lib/dom.js').Child[]} content
 */
export function ask({ title, verb, danger, submit }, ...content) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  let [working, problem] = [false, ''];

  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (working) return;
    [working, problem] = [true, ''];
    draw();
    try {
      await submit(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, String(value)])));
      dialog.close();
    } catch (error) {
      problem = explain(error);
      if (!dialog.open) notify(problem, true);
    }
    working = false;
    draw();
    refresh();
  }

  function draw() {
    const cancel = h('button.button', { type: 'button', onclick: () => dialog.close() }, 'Cancel');
    const confirm = h('button.button.solid', { class: danger && 'bad', 'aria-busy': `${working}` }, verb);
    const failure = problem && h('p.note.bad', { role: 'alert' }, problem);
    render(
      dialog,
      h('form.stack', { onsubmit }, h('h2', {}, title), content, failure, h('div.row.end', {}, cancel, confirm)),
    );
  }

  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  draw();
  dialog.showModal();
}

/**
 * @param {string} label
 * @param {import('../lib/dom.js').View} control
 */
export function field(label, control) {
  return h('label.field', {}, h('span', {}, label), control);
}
