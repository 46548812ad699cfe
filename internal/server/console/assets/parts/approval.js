import { h } from '../lib/dom.js';
import { visible } from '../lib/format.js';
import { begin } from '../lib/live.js';
import { notify } from '../lib/loop.js';
import { button, facts } from './controls.js';
import { ask, field } from './dialog.js';

/**
 * Makes a change to the page. An Approve button that it adds or moves takes no click for a moment,
 * since that click was aimed at what stood there before.
 * @param {() => void} change
 */
export function guardingApprovals(change) {
  const places = () =>
    new Map([...document.querySelectorAll('.approve')].map((each) => [each, each.getBoundingClientRect().y]));
  const before = places();
  change();
  const inert = { opacity: 0.5, pointerEvents: 'none' };
  for (const [approve, y] of places()) {
    if (Math.abs(y - (before.get(approve) ?? Infinity)) > 1) approve.animate([inert, inert], 600);
  }
}

/**
 * The question that a run waits on. Every detail is shown whole, since any of them can change what the operation does.
 * @param {Wire.Run} run
 * @param {Wire.PendingApproval} pending
 */
export function approval(run, { operationId, reason, details }) {
  /** @type {(decision: Wire.Approval['decision'], reason?: string) => Promise<void>} */
  const answer = async (decision, reason) => {
    await begin(`/v1/spaces/${run.spaceId}/runs/${run.id}/resume`, { approval: { operationId, decision, reason } });
    notify(decision === 'approved' ? 'Approved.' : 'Denied.');
  };
  const deny = () =>
    ask(
      {
        title: 'Deny this operation?',
        verb: 'Deny',
        danger: true,
        submit: ({ why }) => answer('denied', why || undefined),
      },
      h('p.muted', {}, 'It is not carried out, and the agent is told so.'),
      field('Reason, for the agent (optional)', h('input', { name: 'why', autocomplete: 'off' })),
    );
  // An answered question makes way for the next, which the second half of a double click would approve.
  const approve = (/** @type {MouseEvent} */ click) => click.detail <= 1 && answer('approved');
  const { command, code, rule: _, ...rest } = details;
  const subject = command ?? code;
  const show = (/** @type {unknown} */ value) =>
    visible(typeof value === 'string' ? value : JSON.stringify(value, null, 2));
  return h(
    'div.approval.stack',
    { key: operationId, role: 'group', 'aria-label': 'Approval needed' },
    h('p', {}, h('strong', {}, 'Approval needed: '), visible(reason)),
    subject !== undefined && h('pre', {}, show(subject)),
    facts(Object.fromEntries(Object.entries(rest).map(([name, value]) => [name, h('code', {}, show(value))]))),
    h(
      'div.row',
      {},
      button(`approve ${run.id}`, 'Approve', approve, { class: 'solid approve' }),
      button(`deny ${run.id}`, 'Deny', deny),
    ),
  );
}
