import { h } from '../lib/dom.js';
import { bytes, plural, visible } from '../lib/format.js';
import { copyable, facts, time } from '../parts/controls.js';

/** @returns {import('./space.js').Tab} */
export function detailsTab() {
  return { view };
}

/** @param {object | undefined} value */
function json(value) {
  return value && Object.keys(value).length > 0 && h('pre.output', {}, visible(JSON.stringify(value, null, 2)));
}

/** @param {string | null | undefined} timestamp */
function date(timestamp) {
  return timestamp && time(timestamp, new Date(timestamp).toLocaleString());
}

/** @param {Wire.Space} space */
function view(space) {
  const { memoryMb = 0, cpus = 0, processes = 0, diskMb = 0 } = space.limits;
  const alive = space.status !== 'destroyed';
  const entries = {
    ID: copyable('the ID', space.id),
    'MCP URL': alive && copyable('the MCP URL', `${location.origin}/v1/spaces/${space.id}/mcp`),
    Terminal: alive && copyable('the command', `spaces shell ${space.id}`),
    Description: visible(space.description ?? ''),
    Image: space.image,
    User: space.user,
    Limits: `${bytes(memoryMb * 2 ** 20)} of memory, ${plural(cpus, 'CPU')}, ${processes} processes, ${bytes(diskMb * 2 ** 20)} of disk`,
    Policy: space.policy,
    Overrides: json(space.policyOverrides),
    Capabilities: space.capabilities.join(', '),
    Secrets: Object.entries(space.secrets ?? {})
      .map(([variable, name]) => `${variable}=${name}`)
      .join(', '),
    Volumes: space.volumes?.map(({ name, readOnly }) => (readOnly ? `${name} (read-only)` : name)).join(', '),
    Metadata: json(space.metadata),
    Created: date(space.createdAt),
    Expires: alive && (date(space.expiresAt) ?? 'Never'),
    Destroyed: date(space.destroyedAt),
  };
  return h('div.card.padded', {}, facts(entries));
}
