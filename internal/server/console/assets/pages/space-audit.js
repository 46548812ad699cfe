import { h } from '../lib/dom.js';
import { moment, visible } from '../lib/format.js';
import { badge, empty, table, time } from '../parts/controls.js';
import { Listing } from '../parts/listing.js';

/**
 * @param {string} id
 * @returns {import('./space.js').Tab}
 */
export function auditTab(id) {
  /** @type {Listing<Wire.AuditEntry>} */
  const log = new Listing(`/v1/spaces/${id}/audit`, 50);

  function nothing() {
    if (log.narrowed) return empty('list', 'No entry matches', 'Choose another kind or outcome to see more.');
    return empty(
      'list',
      'Nothing is recorded yet',
      'Each decision of the policy, approval, connection and call of a tool is listed here.',
    );
  }

  const view = () =>
    log.items && [
      h(
        'div.row',
        {},
        log.filter('kind', 'kind', ['decision', 'approval', 'connection', 'capability', 'secret', 'policy']),
        log.filter('status', 'outcome', ['allowed', 'denied', 'asked', 'approved', 'failed']),
      ),
      log.items.length > 0 ? rows(log.items) : nothing(),
      log.pager(),
    ];
  return { load: () => log.load(), view };
}

/** @param {Wire.AuditEntry[]} entries */
function rows(entries) {
  return table(
    [
      { name: 'Time', class: 'muted', cell: ({ timestamp }) => time(timestamp, moment(timestamp)) },
      { name: 'Outcome', cell: (entry) => badge(entry.outcome) },
      { name: 'Kind', class: 'muted wide', cell: (entry) => entry.kind },
      { name: 'Action', cell: (entry) => entry.action },
      { name: 'Target', class: 'main below', cell: target },
    ],
    entries,
    (entry) => entry.timestamp,
  );
}

/** @param {Wire.AuditEntry} entry */
function target({ target, reason, rule, address, keyId, repeats }) {
  const notes = [
    reason,
    rule && !reason?.includes(rule) && rule,
    address,
    keyId && `by ${keyId}`,
    repeats && `and ${repeats} more`,
  ].filter(Boolean);
  return [target && h('code.target', {}, visible(target)), h('div.muted.small', {}, visible(notes.join(' · ')))];
}
