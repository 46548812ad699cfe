import { call, list } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { nameOf } from '../lib/format.js';
import { approval } from '../parts/approval.js';
import { empty, heading, time } from '../parts/controls.js';

/** The runs that wait for an answer, which every page counts. */
export const waiting = { runs: /** @type {Wire.Run[] | undefined} */ (undefined), hasMore: false };

/** @type {Map<string, string>} The names of their spaces. */
let names = new Map();

export async function loadWaiting() {
  const { items, hasMore } = await list('/v1/runs', { status: 'awaiting_approval', limit: 100 });
  const named = [...new Set(items.map((run) => run.spaceId))].map(async (id) => {
    return /** @type {const} */ ([id, names.get(id) ?? nameOf(await call('GET', `/v1/spaces/${id}`))]);
  });
  names = new Map(await Promise.all(named));
  // A new question goes last, so that it never slides under a pointer that is about to approve another.
  waiting.runs = items.sort((a, b) => Date.parse(askedAt(a)) - Date.parse(askedAt(b)));
  waiting.hasMore = hasMore;
}

/** @param {Wire.Run} run */
function askedAt(run) {
  return run.events.at(-1)?.timestamp ?? run.startedAt;
}

/** @param {Wire.Run} run */
function item(run) {
  const space = h('a.title', { href: `#/spaces/${run.spaceId}` }, names.get(run.spaceId));
  const header = h('header.row', {}, space, time(askedAt(run)), h('code.id.wide', {}, run.id));
  return run.pendingApproval && h('article.card', { key: run.id }, header, approval(run, run.pendingApproval));
}

function nothing() {
  const advice = [
    ['A run stops here before a command that its policy lists under ', h('code', {}, 'shell.approvalRequired')],
    [', or a call of a tool under ', h('code', {}, 'requireApproval'), '.'],
  ];
  return empty('shield', 'Nothing waits for you', advice);
}

/** @returns {import('../lib/loop.js').Page} */
export function approvalsPage() {
  const view = () =>
    waiting.runs && [
      heading('Approvals', 'Operations that wait for your answer, oldest first.'),
      waiting.runs.length > 0 ? waiting.runs.map(item) : nothing(),
      waiting.hasMore && h('p.muted', {}, 'More are waiting, and appear as you answer these.'),
    ];
  return { key: 'approvals', title: () => 'Approvals', load: async () => {}, view };
}
