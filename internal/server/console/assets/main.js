// Chooses the page for the address, polls it while the tab is visible, and draws it.

import { explain, Failure, resumeSession, session, signIn } from './lib/api.js';
import { h, render } from './lib/dom.js';
import { poller, signals } from './lib/loop.js';
import { approvalsPage, loadWaiting, waiting } from './pages/approvals.js';
import { connectPage } from './pages/connect.js';
import { signInView } from './pages/sign-in.js';
import { spacePage } from './pages/space.js';
import { spacesPage } from './pages/spaces.js';
import { taskPage } from './pages/task.js';
import { tasksPage } from './pages/tasks.js';
import { guardingApprovals } from './parts/approval.js';
import { noticeList, topBar } from './parts/chrome.js';
import { empty } from './parts/controls.js';

const pollEvery = 1500;

/** @type {[RegExp, (...parts: string[]) => import('./lib/loop.js').Page][]} An id goes into requests, so it is only ever a word. */
const routes = [
  [/^\/spaces$/, spacesPage],
  [/^\/spaces\/(\w+)(?:\/(files|file|audit|details)(?:\/(.*))?)?$/, spacePage],
  [/^\/approvals$/, approvalsPage],
  [/^\/tasks$/, tasksPage],
  [/^\/tasks\/(\w+)$/, taskPage],
  [/^\/connect$/, connectPage],
];

const root = /** @type {HTMLElement} */ (document.getElementById('app'));
const approvals = poller(loadWaiting);
/** @type {{section: string, page: import('./lib/loop.js').Page, loader: ReturnType<typeof poller>} | undefined} */
let screen;

/** @param {string} why */
function notFound(why) {
  return empty('space', 'Not found', why, h('a.button', { href: '#/spaces' }, 'Go to the spaces'));
}

function open() {
  const path = location.hash.slice(1).replace(/\/$/, '') || '/spaces';
  const [pattern, make] = routes.find(([each]) => each.test(path)) ?? [];
  const page = make?.(...(pattern?.exec(path)?.slice(1) ?? [])) ?? {
    key: 'missing',
    title: () => 'Not found',
    load: async () => {},
    view: () => notFound('The console has no page at this address.'),
  };
  return { section: path.split('/')[1] ?? '', page, loader: poller(page.load) };
}

function draw() {
  if (!session.user) {
    document.querySelector('dialog')?.close();
    screen = undefined;
    document.title = 'Sign in · Agent Spaces';
    return render(root, signInView());
  }
  if (!screen) return navigate();
  const { section, page, loader } = screen;
  const { error } = loader;
  const count = waiting.runs?.length ?? 0;
  const missing = error instanceof Failure && error.status === 404;
  const trouble = !missing && (error ?? approvals.error);
  document.title = `${count > 0 ? `(${count}) ` : ''}${page.title()} · Agent Spaces`;
  render(
    root,
    topBar(session.user, section, count),
    h(
      'main',
      { key: page.key, tabindex: -1 },
      Boolean(trouble) && h('p.note.warn', { role: 'alert' }, `${explain(trouble)} The console keeps trying.`),
      missing ? notFound(explain(error)) : page.view() || (!trouble && h('p.loading', {}, 'Loading…')),
    ),
    noticeList(),
  );
}

function poll() {
  if (!session.user || document.hidden) return;
  screen?.loader.poll();
  approvals.poll();
}

function navigate() {
  const before = screen?.page.key;
  document.querySelector('dialog')?.close();
  screen = session.user && open();
  guardingApprovals(draw);
  poll();
  if (!screen) return;
  if (screen.page.key !== before) scrollTo(0, 0);
  // A screen reader must learn that the page has changed. A tab of a space keeps the focus.
  if (before && !document.activeElement?.closest('main'))
    document.querySelector('main')?.focus({ preventScroll: true });
}

/** Spends the code of a sign-in link, and takes it out of the address and the history. */
async function redeemCode() {
  const code = /^#code=(.+)/.exec(location.hash)?.[1];
  if (!code) return;
  history.replaceState(null, '', '#/spaces');
  await signIn({ code }).catch((error) => {
    session.notice = explain(error);
  });
}

await redeemCode();
if (!session.user) await resumeSession();
signals.addEventListener('draw', () => guardingApprovals(draw));
signals.addEventListener('poll', poll);
document.addEventListener('visibilitychange', poll);
addEventListener('hashchange', () => redeemCode().then(navigate));
setInterval(poll, pollEvery);
navigate();
