import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { nameOf } from '../lib/format.js';
import { redraw } from '../lib/loop.js';
import { badge, button, copyable, empty, heading, options, table, time } from '../parts/controls.js';
import { ask, field } from '../parts/dialog.js';
import { icon } from '../parts/icons.js';
import { Listing } from '../parts/listing.js';
import { gauges, sample } from '../parts/usage.js';

/** @returns {import('../lib/loop.js').Page} */
export function spacesPage() {
  /** @type {Listing<Wire.Space>} */
  const spaces = new Listing('/v1/spaces');
  /** @type {Map<string, import('../parts/usage.js').Sample | undefined>} */
  let usage = new Map();

  async function load() {
    await spaces.load();
    redraw();
    const samples = spaces.items?.map(
      async (space) => /** @type {const} */ ([space.id, await sample(space, usage.get(space.id))]),
    );
    usage = new Map(await Promise.all(samples ?? []));
  }

  /** @param {Wire.Space[]} items */
  function rows(items) {
    const name = (/** @type {Wire.Space} */ space) => [
      h('a.title', { href: `#/spaces/${space.id}` }, nameOf(space)),
      h('div.muted.small', {}, `${space.image} · ${space.policy}`),
    ];
    return table(
      [
        { name: 'Space', class: 'main', cell: name },
        { name: 'Status', cell: (space) => badge(space.status) },
        { name: 'Memory', class: 'meter', cell: (space) => gauges(space, usage.get(space.id)).memory },
        { name: 'CPU', class: 'meter', cell: (space) => gauges(space, usage.get(space.id)).cpu },
        { name: 'Created', class: 'muted wide', cell: (space) => time(space.createdAt) },
        { name: 'Ends', class: 'muted wide', cell: (space) => ending(space.destroyedAt ?? space.expiresAt) },
      ],
      items,
      (space) => space.id,
    );
  }

  function nothing() {
    if (spaces.narrowed) return empty('space', 'No space matches', 'Choose another status to see more.');
    const advice =
      'A space is an isolated Linux environment for an agent. Make one with New space, from an SDK, or in a terminal:';
    return empty('space', 'No spaces yet', advice, copyable('the command', 'spaces create'));
  }

  const view = () =>
    spaces.items && [
      heading(
        'Spaces',
        'Where your agents run their code.',
        spaces.filter('status', 'status', ['ready', 'running', 'paused', 'destroyed']),
        button('new space', [icon('plus'), 'New space'], askForSpace, { class: 'solid' }),
      ),
      spaces.items.length > 0 ? rows(spaces.items) : nothing(),
      spaces.pager(),
    ];
  return { key: 'spaces', title: () => 'Spaces', load, view };
}

/** @param {string | null} timestamp */
function ending(timestamp) {
  return timestamp ? time(timestamp) : 'never';
}

function askForSpace() {
  /** @param {Record<string, string>} values */
  async function submit({ name, image, policy, memory }) {
    const limits = memory ? { memoryMb: Number(memory) } : undefined;
    const space = await call('POST', '/v1/spaces', {
      name,
      image: image || undefined,
      policy: policy || undefined,
      limits,
    });
    location.hash = `#/spaces/${space.id}`;
  }
  const placeholder = 'The server’s default';
  ask(
    { title: 'New space', verb: 'Create', submit },
    field('Name', h('input', { name: 'name', autocomplete: 'off' })),
    field('Image', h('input', { name: 'image', placeholder })),
    field('Policy', h('input', { name: 'policy', list: 'presets', placeholder, autocomplete: 'off' })),
    h('datalist', { id: 'presets' }, options('restrictive', 'standard', 'permissive')),
    field('Memory, in MiB', h('input', { name: 'memory', type: 'number', min: 16, placeholder })),
  );
}
