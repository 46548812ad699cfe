import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { badge, button, empty, heading, options, table, time } from '../parts/controls.js';
import { ask, field } from '../parts/dialog.js';
import { icon } from '../parts/icons.js';
import { Listing } from '../parts/listing.js';

/** @returns {import('../lib/loop.js').Page} */
export function tasksPage() {
  /** @type {Listing<Wire.Task>} */
  const tasks = new Listing('/v1/tasks');

  function nothing() {
    if (tasks.narrowed) return empty('task', 'No task matches', 'Choose another status to see more.');
    return empty(
      'task',
      'No tasks yet',
      'Describe a program with New task. Each attempt appears here with its changes and its critique.',
    );
  }

  const view = () =>
    tasks.items && [
      heading(
        'Tasks',
        'A model writes a program, and corrects it until it runs.',
        tasks.filter('status', 'status', ['running', 'verified', 'ran', 'failed', 'interrupted', 'cancelled']),
        button('new task', [icon('plus'), 'New task'], askForTask, { class: 'solid' }),
      ),
      tasks.items.length > 0 ? rows(tasks.items) : nothing(),
      tasks.pager(),
    ];
  return { key: 'tasks', title: () => 'Tasks', load: () => tasks.load(), view };
}

/** @param {Wire.Task[]} tasks */
function rows(tasks) {
  const name = (/** @type {Wire.Task} */ task) => [
    h('a.title', { href: `#/tasks/${task.id}` }, headline(task)),
    h(
      'div.muted.small',
      {},
      `${task.language}${task.swarm ? ' · swarm' : ''} · ${plural(task.attempts.length, 'attempt')}`,
    ),
  ];
  return table(
    [
      { name: 'Task', class: 'main', cell: name },
      { name: 'Status', cell: (task) => badge(task.status) },
      { name: 'Created', class: 'muted wide', cell: (task) => time(task.createdAt) },
    ],
    tasks,
    (task) => task.id,
  );
}

/**
 * The start of a task's first line.
 * @param {Wire.Task} task
 */
export function headline({ task }) {
  const [line = ''] = task.trim().split('\n', 1);
  return line.length > 100 ? `${line.slice(0, 100)}…` : line;
}

function askForTask() {
  /** @param {Record<string, string>} values */
  async function submit({ task, test, language, swarm }) {
    const created = await call('POST', '/v1/tasks', { task, test: test || undefined, language, swarm: Boolean(swarm) });
    location.hash = `#/tasks/${created.id}`;
  }
  ask(
    { title: 'New task', verb: 'Start', submit },
    field('What should the program do?', h('textarea', { name: 'task', rows: 3, required: true })),
    field('A test that it must pass (optional)', h('textarea.mono', { name: 'test', rows: 3, spellcheck: 'false' })),
    field('Language', h('select', { name: 'language' }, options('python', 'typescript', 'shell'))),
    h('label.row', {}, h('input', { name: 'swarm', type: 'checkbox' }), 'Add a plan and two reviewers'),
  );
}
