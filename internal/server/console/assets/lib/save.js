/**
 * Hands content to the browser as a download.
 * @param {string} name
 * @param {Blob | string} content
 */
export function save(name, content) {
  // A blob's URL has this page's origin, so its type must be one that no browser displays.
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
