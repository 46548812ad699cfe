// Files of a space, by their paths within its workdir.

import { send } from './api.js';
import { visible } from './format.js';
import { save } from './save.js';

const maxArchiveError = 64 << 10;

/**
 * The path follows ./ and is escaped whole, so that neither the browser nor the server reads a name such as ~ as more than a name.
 * @param {string} spaceId
 * @param {string} path
 */
export function fileURL(spaceId, path) {
  return `/v1/spaces/${spaceId}/files/${encodeURIComponent(`./${path}`)}`;
}

/**
 * The address of the console's page for a file or a directory.
 * @param {string} spaceId
 * @param {string} path
 * @param {boolean} isDirectory
 */
export function pageURL(spaceId, path, isDirectory) {
  return `#/spaces/${spaceId}/${isDirectory ? 'files' : 'file'}/${path.split('/').map(encodeURIComponent).join('/')}`;
}

/**
 * A directory comes as a tar archive. One that lacks entries is saved, and then reported as a failure.
 * @param {string} spaceId
 * @param {string} path
 * @param {boolean} isDirectory
 */
export async function download(spaceId, path, isDirectory) {
  const response = await send('GET', fileURL(spaceId, path), {
    accept: isDirectory ? 'application/x-tar' : 'application/octet-stream',
  });
  const name = `${path.split('/').at(-1) || 'workspace'}${isDirectory ? '.tar' : ''}`;
  const content = await response.blob().catch(() => {
    throw new Error(`The download of ${visible(name)} broke off, so nothing was saved.`);
  });
  save(name, content);
  // An archive ends with NUL bytes. What follows them is the server's error.
  const failure = isDirectory && (await content.slice(-maxArchiveError).text()).split('\0').at(-1);
  if (failure) throw new Error(`${visible(name)} is incomplete: ${visible(JSON.parse(failure).message)}`);
}

/**
 * Reads no more of a file than limit bytes.
 * @param {string} spaceId
 * @param {string} path
 * @param {number} limit
 */
export async function readStart(spaceId, path, limit) {
  const reader = (await send('GET', fileURL(spaceId, path), { accept: 'application/octet-stream' })).body?.getReader();
  const pieces = [];
  let size = 0;
  while (reader && size <= limit) {
    const { value } = await reader.read();
    if (!value) break;
    pieces.push(value);
    size += value.length;
  }
  await reader?.cancel();
  return { content: new Blob(pieces).slice(0, limit), whole: size <= limit };
}
