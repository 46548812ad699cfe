// One run of a timeline, with a step for each of its operations.

import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, duration, plain, plural, visible } from '../lib/format.js';
import { liveOutput } from '../lib/live.js';
import { approval } from './approval.js';
import { badge, button, time, toneOf } from './controls.js';
import { icon } from './icons.js';
import { cellOutputs, output } from './output.js';

/** @import { Child, View } from '../lib/dom.js' */

/** @type {Record<string, string>} */
const verbs = { createFile: 'Write', readFile: 'Read', editFile: 'Edit', deleteFile: 'Delete' };

/** @type {WeakMap<Wire.Event, {target: string | undefined, view: View}>} An event never changes, so it is described once. */
const described = new WeakMap();

/**
 * @param {Wire.Run} run
 * @param {Map<string, Wire.AuditEntry>} decisions By operation.
 */
export function runItem(run, decisions) {
  const events = run.events.filter((event) => event.type !== 'approvalRequired');
  const status = run.status === 'completed' && events.some((event) => !event.success) ? 'failed' : run.status;
  const ended = new Set(events.map((event) => event.operationId));
  const current = [...decisions.values()].find((entry) => !ended.has(entry.operationId));
  const cancel = () => call('POST', `/v1/spaces/${run.spaceId}/runs/${run.id}/cancel`);
  return h(
    'li.entry',
    { key: run.id, class: toneOf(status) },
    h(
      'article.card',
      { 'aria-label': `Run ${run.id}` },
      h(
        'header.row',
        {},
        badge(status),
        time(run.startedAt),
        h('code.id.wide', {}, run.id),
        !run.completedAt && button(`cancel ${run.id}`, 'Cancel', cancel, { class: 'small' }),
      ),
      events.map((event) => describe(event, decisions.get(event.operationId ?? '')?.target)),
      run.status === 'running' && runningStep(current, liveOutput.get(run.id)),
      run.status === 'cancelled' && current && step(current.action, current.target, 'not run'),
      run.pendingApproval?.operationType === 'capability' && current && step(current.action, current.target, 'waits'),
      run.pendingApproval && approval(run, run.pendingApproval),
    ),
  );
}

/**
 * @param {string} type Of the operation.
 * @param {string | undefined} target Its command, code or path.
 * @param {Child} outcome
 * @param {Child[]} content
 */
function step(type, target, outcome, ...content) {
  const verb = verbs[type];
  const symbol = verb ? 'file' : type === 'shell' || type === 'code' ? type : 'message';
  const subject = target
    ? h('code', { class: type === 'code' && 'cell' }, visible(target.trimEnd()))
    : h('span.muted', {}, type === 'code' ? 'A cell' : type);
  const line = h('div.subject', {}, verb && h('span.muted', {}, `${verb} `), subject);
  return h('section.step', {}, icon(symbol), line, h('div.row.outcome', {}, outcome), h('div.content', {}, content));
}

/**
 * @param {Wire.AuditEntry | undefined} decision
 * @param {string | undefined} printed
 */
function runningStep(decision, printed) {
  const elapsed = decision && duration(Math.max(0, Date.now() - Date.parse(decision.timestamp)));
  const tail = printed && h('div.output.tail', {}, h('pre', {}, plain(printed)));
  return step(decision?.action ?? 'Starting', decision?.target, [elapsed, h('span.spinner')], tail);
}

/**
 * @param {Wire.Event} event
 * @param {string | undefined} target
 */
function describe(event, target) {
  let known = described.get(event);
  if (!known || known.target !== target) {
    known = { target, view: eventStep(event, target) };
    described.set(event, known);
  }
  return known.view;
}

/** @param {string | false | undefined} text */
function problem(text) {
  return text && h('p.note.bad', {}, text);
}

/**
 * @param {Wire.Event} event
 * @param {string | undefined} target
 */
function eventStep(event, target) {
  const error = problem(event.error);
  switch (event.type) {
    case 'shell':
      return step(
        'shell',
        event.command,
        ending(event),
        output(event.stdout),
        output(event.stderr, 'stderr'),
        notes(event),
        error,
      );
    case 'code': {
      const { exception, kernelRestarted } = event;
      const raised = exception && output(exception.traceback || `${exception.name}: ${exception.value}`, 'raised');
      const restart = kernelRestarted && h('p.note.warn', {}, 'The kernel started again, and lost its variables.');
      return step('code', target, ending(event), cellOutputs(event), notes(event), raised, restart, error);
    }
    case 'createFile':
      return step(event.type, event.path, event.success && bytes(event.bytesWritten ?? 0), error);
    case 'readFile': {
      const text = event.encoding !== 'base64' && output(event.content);
      const content = text && h('details', {}, h('summary', {}, 'Content'), text);
      return step(event.type, event.path, event.success && bytes(event.size ?? 0), content, error);
    }
    case 'editFile':
      return step(event.type, event.path, event.success && plural(event.editsApplied ?? 0, 'edit'), error);
    case 'deleteFile':
      return step(event.type, event.path, undefined, error);
    case 'policyDenied':
      return step(event.operationType, target, badge('denied'), problem(event.reason));
    case 'error':
      return step('The run broke off', undefined, undefined, problem(event.message));
    default:
      return step('Message', undefined, undefined, error);
  }
}

/** @param {Wire.ShellEvent | Wire.CodeEvent} event */
function ending(event) {
  const failure =
    (event.timedOut && 'timed out') ||
    (event.outOfMemory && 'out of memory') ||
    (event.type === 'shell'
      ? (event.diskFull && 'disk full') || (event.exitCode && `exit ${event.exitCode}`)
      : undefined);
  return [failure ? badge('failed', failure) : undefined, event.durationMs !== undefined && duration(event.durationMs)];
}

/** @param {Wire.ShellEvent | Wire.CodeEvent} event */
function notes({ truncated, blockedHosts }) {
  return [
    truncated && h('p.muted', {}, 'The output was too long to be recorded whole.'),
    blockedHosts && h('p.note.warn', {}, `The network policy blocked ${visible(blockedHosts.join(', '))}.`),
  ];
}
