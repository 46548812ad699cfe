// A task, with each attempt: what changed, what happened, and what the model and its reviewers made of that.

import { call } from '../lib/api.js';
import { diff } from '../lib/diff.js';
import { h } from '../lib/dom.js';
import { duration, plural, visible } from '../lib/format.js';
import { badge, button, heading, time } from '../parts/controls.js';
import { output } from '../parts/output.js';
import { headline } from './tasks.js';

/**
 * @param {string} id
 * @returns {import('../lib/loop.js').Page}
 */
export function taskPage(id) {
  /** @type {Wire.Task | undefined} */
  let task;
  /** @type {import('../lib/dom.js').Child} Diffs take time, so they are made for each change and not for each redraw. */
  let timeline;

  async function load() {
    /** @type {Wire.Task} */
    const fresh = await call('GET', `/v1/tasks/${id}`);
    if (JSON.stringify(fresh) !== JSON.stringify(task)) timeline = attempts(fresh);
    task = fresh;
  }

  function view() {
    if (!task) return undefined;
    const { status, usage } = task;
    const cost = `${plural(usage.calls, 'call')}, ${plural(usage.inputTokens + usage.outputTokens, 'token')}`;
    const post = (/** @type {string} */ action) => () => call('POST', `/v1/tasks/${id}/${action}`);
    return [
      heading(
        [h('span', {}, headline(task)), badge(status)],
        [`${task.language}${task.swarm ? ' · swarm' : ''} · ${cost} · `, time(task.createdAt)],
        status === 'running' && button('cancel task', 'Cancel', post('cancel'), { class: 'bad' }),
        (status === 'failed' || status === 'interrupted') &&
          button('resume task', 'Resume', post('resume'), { class: 'solid' }),
      ),
      headline(task) !== task.task.trim() && h('p.card.padded.prose', {}, task.task),
      task.error && h('p.note.bad', {}, task.error),
      timeline,
    ];
  }
  return { key: id, title: () => (task ? headline(task) : 'Task'), load, view };
}

/** @param {Wire.Task} task */
function attempts({ attempts, transcript = [], status }) {
  const remarks = transcript.filter(({ role }) => role !== 'architect' && role !== 'space');
  const plan = transcript.filter(({ role }) => role === 'architect');
  const items = attempts.map((attempt, index) => {
    const earlier = attempts.slice(0, index).findLast(({ code }) => code);
    return attemptItem(
      attempt,
      index + 1,
      earlier,
      remarks.filter((each) => each.attempt === index + 1),
    );
  });
  const working = h('header.row', {}, h('span.spinner'), h('span.muted', {}, 'The model is at work…'));
  return h(
    'ol.timeline',
    { 'aria-label': 'Attempts' },
    plan.length > 0 && h('li.entry', {}, h('article.card.padded.stack', {}, plan.map(remark))),
    items,
    status === 'running' &&
      h(
        'li.entry.active',
        {},
        h(
          'article.card',
          {},
          working,
          remarks.filter((each) => each.attempt > attempts.length).map((each) => h('div.padded', {}, remark(each))),
        ),
      ),
  );
}

/**
 * @param {Wire.Attempt} attempt
 * @param {number} number
 * @param {Wire.Attempt | undefined} earlier
 * @param {Wire.Remark[]} remarks
 */
function attemptItem({ code, exitCode, durationMs, stdout, stderr, problem, reflection }, number, earlier, remarks) {
  const ran = exitCode !== null;
  const worked = exitCode === 0 && !problem;
  const program = code && h('pre.output.program', {}, visible(code.trimEnd()));
  return h(
    'li.entry',
    { class: worked ? 'good' : ran && 'bad' },
    h(
      'article.card',
      { 'aria-label': `Attempt ${number}` },
      h(
        'header.row',
        {},
        h('h2', {}, `Attempt ${number}`),
        worked
          ? badge('ran', 'worked')
          : ran
            ? badge('failed', exitCode ? `exit ${exitCode}` : 'failed')
            : badge('not run'),
        ran && h('span.muted', {}, duration(durationMs)),
      ),
      h(
        'div.padded.stack',
        {},
        program && earlier
          ? part(
              'Changes',
              changes(earlier.code, code),
              h('details', {}, h('summary', {}, 'The whole program'), program),
            )
          : program && part('Program', program),
        remarks.map(remark),
        (stdout || stderr) && part('Output', output(stdout), output(stderr, 'stderr')),
        problem && h('p.note.bad', {}, problem),
        reflection && part('Critique', h('p.note.active', {}, reflection)),
      ),
    ),
  );
}

/**
 * @param {string} title
 * @param {import('../lib/dom.js').Child[]} content
 */
function part(title, ...content) {
  return h('section.part', {}, h('h3.name', {}, title), content);
}

/** @param {Wire.Remark} remark */
function remark({ role, text, test, blocks }) {
  const title = `${role.charAt(0).toUpperCase()}${role.slice(1)}${blocks ? ' objects' : ''}`;
  return part(title, h('p.note', { class: blocks && 'warn' }, text), output(test));
}

/**
 * @param {string} before
 * @param {string} after
 */
function changes(before, after) {
  const lines = diff(before, after);
  if (lines.every(({ change }) => change === 'same')) return h('p.muted', {}, 'None: it is the same program.');
  const tags = { same: 'span', added: 'ins', removed: 'del' };
  const near = (/** @type {number} */ index) =>
    lines.slice(Math.max(0, index - 3), index + 4).some(({ change }) => change !== 'same');
  const rows = lines.map(({ change, text }, index) => {
    if (near(index)) return h(tags[change], {}, visible(text));
    return (index === 0 || near(index - 1)) && h('span.muted', {}, '⋯');
  });
  return h('pre.output.program.diff', {}, rows);
}
