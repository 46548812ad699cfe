// A directory of a space's workspace.

import { call, explain, send } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, plural, visible } from '../lib/format.js';
import { act, busy, notify } from '../lib/loop.js';
import { download, fileURL, pageURL } from '../lib/workspace.js';
import { button, empty, iconButton, table, time } from '../parts/controls.js';
import { ask } from '../parts/dialog.js';
import { icon } from '../parts/icons.js';
import { breadcrumbs, Reading } from '../parts/reading.js';

const rowsAtOnce = 500;

const isDirectory = (/** @type {Wire.FileEntry} */ file) => file.type === 'directory';

/**
 * @param {string} id
 * @param {string} directory
 * @returns {import('./space.js').Tab}
 */
export function filesTab(id, directory) {
  const pathOf = (/** @type {{name: string}} */ { name }) => (directory ? `${directory}/${name}` : name);
  let shown = rowsAtOnce;

  async function read() {
    /** @type {Partial<Wire.Directory>} */
    const { files } = await call('GET', fileURL(id, directory));
    if (!files) location.replace(pageURL(id, directory, false));
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    return (files ?? []).sort((a, b) => Number(isDirectory(b)) - Number(isDirectory(a)) || compare(a.name, b.name));
  }
  const listing = new Reading(read);

  /** @param {File[]} files */
  async function upload(files) {
    const names = files.map(({ name }) => name);
    const twice = names.find((name, index) => names.indexOf(name) < index);
    if (twice) throw new Error(`Nothing was uploaded: two of the files are named ${visible(twice)}.`);
    const write = async () => {
      /** @type {string[]} */
      const failures = [];
      for (const file of files) {
        await send('PUT', fileURL(id, pathOf(file)), { bytes: file }).catch((error) =>
          failures.push(`${visible(file.name)} was not uploaded: ${explain(error)}`),
        );
      }
      await listing.again();
      if (failures.length > 0) throw new Error(failures.join('\n'));
      notify(`Uploaded ${plural(files.length, 'file')}.`);
    };
    const present = await read();
    const clashes = names.filter((name) => present.some((file) => file.name === name));
    if (clashes.length === 0) return write();
    const title = `Replace ${plural(clashes.length, 'file')}?`;
    ask(
      { title, verb: 'Replace', danger: true, submit: write },
      h('p.muted', {}, `Here already: ${visible(clashes.join(', '))}`),
    );
  }

  /** @param {File[]} files */
  function accept(files) {
    if (busy.has('upload'))
      notify('These files were not uploaded. Add them again when the upload under way has ended.', true);
    else if (files.length > 0) act('upload', () => upload(files));
  }

  function choose() {
    const input = Object.assign(document.createElement('input'), { type: 'file', multiple: true });
    input.onchange = () => accept([...(input.files ?? [])]);
    input.click();
  }

  /** @param {DragEvent} event */
  function ondrop(event) {
    event.preventDefault();
    const { items = [], files = [] } = event.dataTransfer ?? {};
    if (![...items].some((item) => item.webkitGetAsEntry()?.isDirectory)) accept([...files]);
    else notify('Nothing was uploaded: the console takes only files. Copy a directory with spaces cp.', true);
  }

  /** @param {Wire.FileEntry} file */
  function actions(file) {
    const name = visible(file.name);
    const submit = () => call('DELETE', `${fileURL(id, pathOf(file))}?recursive=true`).then(() => listing.again());
    const warning = h(
      'p.muted',
      {},
      `${isDirectory(file) ? 'All that it holds goes too. ' : ''}This cannot be undone.`,
    );
    return [
      iconButton('download', `Download ${name}`, () => download(id, pathOf(file), isDirectory(file))),
      iconButton('trash', `Delete ${name}`, () =>
        ask({ title: `Delete ${name}?`, verb: 'Delete', danger: true, submit }, warning),
      ),
    ];
  }

  /** @param {Wire.FileEntry[]} files */
  function rows(files) {
    if (files.length === 0) return empty('directory', 'This directory is empty', 'Drop files here, or choose Upload.');
    const link = (/** @type {Wire.FileEntry} */ file) =>
      h(
        'a.file',
        { href: pageURL(id, pathOf(file), isDirectory(file)) },
        icon(file.type === 'other' ? 'file' : file.type),
        h('span', {}, visible(file.name)),
      );
    const more = () => {
      shown += rowsAtOnce;
    };
    return [
      table(
        [
          { name: 'Name', class: 'main', cell: link },
          { name: 'Size', class: 'muted number', cell: (file) => file.type === 'file' && bytes(file.size) },
          { name: 'Changed', class: 'muted wide', cell: (file) => time(file.modifiedAt) },
          { name: 'Actions', class: 'actions', cell: actions },
        ],
        files.slice(0, shown),
        (file) => file.name,
      ),
      files.length > shown &&
        h('div.row.pager', {}, button('more files', `Show more of the ${plural(files.length, 'file')}`, more)),
    ];
  }

  /** @param {Wire.Space} space */
  function view(space) {
    const obstacle = listing.obstacle(space);
    const tools = !obstacle && [
      button('read files', 'Refresh', () => listing.again()),
      button('download all', [icon('download'), 'Download all'], () => download(id, directory, true)),
      button('upload', [icon('upload'), 'Upload'], choose, { class: 'solid' }),
    ];
    return h(
      'div.stack',
      { ondragover: (event) => event.preventDefault(), ondrop },
      h('div.toolbar', {}, breadcrumbs(id, directory), h('div.row', {}, tools)),
      obstacle ?? (listing.value ? rows(listing.value) : h('p.loading', {}, 'Loading…')),
    );
  }
  return { load: (space) => listing.once(space), view };
}
