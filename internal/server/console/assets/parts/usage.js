// What a space uses, against its limits.

import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, plural } from '../lib/format.js';

/** @typedef {Wire.SpaceUsage & {at: number, cores?: number}} Sample */

const mebibyte = 1024 * 1024;

/**
 * Gives nothing for a space that has no sandbox, or will not say. The rest of its page must still show.
 * @param {Wire.Space} space
 * @param {Sample | undefined} last
 * @returns {Promise<Sample | undefined>}
 */
export async function sample(space, last) {
  if (space.status === 'destroyed' || (space.status === 'paused' && !space.frozen)) return undefined;
  if (last && performance.now() - last.at < 1000) return last; // too short a time gives a wild rate
  /** @type {Wire.SpaceUsage | undefined} */
  const usage = await call('GET', `/v1/spaces/${space.id}/usage`).catch(() => undefined);
  if (!usage?.running) return undefined;
  const at = performance.now();
  return { ...usage, at, cores: last && Math.max(0, ((usage.cpuSeconds - last.cpuSeconds) * 1000) / (at - last.at)) };
}

/**
 * @param {Wire.Space} space
 * @param {Sample | undefined} usage
 */
export function gauges({ limits }, usage) {
  const cpus = limits.cpus ?? 1;
  const share = (/** @type {number} */ cores) => `${Math.min(100, Math.round((100 * cores) / cpus))}%`;
  return {
    memory: gauge('Memory', usage?.memoryBytes, (limits.memoryMb ?? 0) * mebibyte, bytes),
    cpu: gauge('CPU', usage?.cores, cpus, share, plural(cpus, 'core')),
    processes: gauge('Processes', usage?.processes, limits.processes ?? 0, String),
    disk: gauge('Disk', usage?.diskBytes, (limits.diskMb ?? 0) * mebibyte, bytes),
  };
}

/**
 * @param {string} name
 * @param {number | undefined} used
 * @param {number} limit
 * @param {(amount: number) => string} format
 */
function gauge(name, used, limit, format, whole = format(limit)) {
  const value = used ?? 0;
  return h(
    'div.gauge',
    {},
    h('span.name', {}, name),
    h('span', {}, h('strong', {}, used === undefined ? '–' : format(used)), h('span.muted', {}, ` of ${whole}`)),
    h('progress', { max: limit, value, 'aria-label': name, class: value > 0.9 * limit && 'warn' }),
  );
}
