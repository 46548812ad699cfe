// One file of a space's workspace.

import { Failure } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes } from '../lib/format.js';
import { download, pageURL, readStart } from '../lib/workspace.js';
import { button, empty } from '../parts/controls.js';
import { icon } from '../parts/icons.js';
import { frame, image, imageTypes } from '../parts/output.js';
import { breadcrumbs, Reading } from '../parts/reading.js';

const maxText = 256 * 1024;
const maxImage = 8 * 1024 * 1024;

/**
 * @param {string} id
 * @param {string} path
 * @returns {import('./space.js').Tab}
 */
export function fileTab(id, path) {
  const content = new Reading(() =>
    preview(id, path).catch((error) => {
      // A listing does not say what a symbolic link leads to.
      if (error instanceof Failure && error.message.includes('is a directory'))
        location.replace(pageURL(id, path, true));
      throw error;
    }),
  );

  /** @param {Wire.Space} space */
  function view(space) {
    const obstacle = content.obstacle(space);
    const save = !obstacle && button('download file', [icon('download'), 'Download'], () => download(id, path, false));
    return [
      h('div.toolbar', {}, breadcrumbs(id, path), save),
      obstacle ?? content.value ?? h('p.loading', {}, 'Loading…'),
    ];
  }
  return { load: (space) => content.once(space), view };
}

/**
 * @param {string} id
 * @param {string} path
 */
async function preview(id, path) {
  const extension = /\.(\w+)$/.exec(path)?.[1]?.toLowerCase().replace('jpg', 'jpeg');
  const imageType = imageTypes.find((type) => type === `image/${extension}`);
  const { content, whole } = await readStart(id, path, imageType ? maxImage : maxText);
  if (content.size === 0) return empty('file', 'This file is empty', 'It holds no bytes.');
  if (imageType && whole)
    return h('div.card.padded', {}, image(await dataURL(new Blob([content], { type: imageType })), path));
  const text = await content.text();
  if (imageType || text.includes('\0'))
    return empty('file', 'No preview', 'This file is not text, or is too large an image. Download it to open it.');
  return [
    whole && (extension === 'html' || extension === 'svg') && h('div.card.padded', {}, frame(text)),
    !whole && h('p.note.warn', {}, `This is the first ${bytes(maxText)}. Download the file for the rest.`),
    h('pre.card.padded.source', {}, text),
  ];
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
function dataURL(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
