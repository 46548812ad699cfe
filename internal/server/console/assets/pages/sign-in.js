import { explain, session, signIn } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { act, busy } from '../lib/loop.js';
import { brand } from '../parts/chrome.js';
import { field } from '../parts/dialog.js';

/** @param {SubmitEvent & {target: HTMLFormElement}} event */
function onsubmit(event) {
  event.preventDefault();
  const key = String(new FormData(event.target).get('key')).trim();
  act('sign in', () =>
    signIn({ key }).catch((error) => {
      session.notice = explain(error);
    }),
  );
}

export function signInView() {
  return h(
    'main.sign-in',
    { key: 'sign-in' },
    h('p.brand', {}, brand()),
    h(
      'form.card.padded.stack',
      { onsubmit },
      h('h1', {}, 'Sign in'),
      session.notice && h('p.note.bad', { role: 'alert' }, session.notice),
      field(
        'API key',
        h('input', {
          name: 'key',
          type: 'password',
          required: true,
          autofocus: true,
          autocomplete: 'current-password',
        }),
      ),
      h('button.button.solid', { 'aria-busy': `${busy.has('sign in')}` }, 'Sign in'),
    ),
    h(
      'p.muted',
      {},
      ['No key at hand? Open the link that ', h('code', {}, 'spaces console'), ' prints, or make a key with '],
      [h('code', {}, 'spaces keys create NAME'), '.'],
    ),
  );
}
