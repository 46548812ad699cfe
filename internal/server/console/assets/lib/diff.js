// Compares two programs line by line.

/** @typedef {{change: 'same' | 'added' | 'removed', text: string}} Line */

// The table's size is the product of the lengths. Past this, all between the common ends counts as rewritten.
const maxCells = 4_000_000;

/**
 * @param {string} oldText
 * @param {string} newText
 * @returns {Line[]}
 */
export function diff(oldText, newText) {
  const [a, b] = [oldText.trimEnd().split('\n'), newText.trimEnd().split('\n')];
  const shorter = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shorter && a[head] === b[head]) head++;
  while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  return [
    ...marked('same', a.slice(0, head)),
    ...align(a.slice(head, a.length - tail), b.slice(head, b.length - tail)),
    ...marked('same', a.slice(a.length - tail)),
  ];
}

/**
 * @param {Line['change']} change
 * @param {string[]} texts
 */
function marked(change, texts) {
  return texts.map((text) => ({ change, text }));
}

/**
 * Keeps a longest common subsequence.
 * @param {string[]} a
 * @param {string[]} b
 */
function align(a, b) {
  if (a.length * b.length > maxCells) return [...marked('removed', a), ...marked('added', b)];
  const width = b.length + 1;
  const table = new Uint16Array((a.length + 1) * width);
  /** @type {(i: number, j: number) => number} How many lines a from i on and b from j on have in common. */
  const common = (i, j) => table[i * width + j] ?? 0;
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      table[i * width + j] = a[i] === b[j] ? common(i + 1, j + 1) + 1 : Math.max(common(i + 1, j), common(i, j + 1));
    }
  }
  /** @type {Line[]} */
  const lines = [];
  let [i, j] = [0, 0];
  while (i < a.length && j < b.length) {
    const change = a[i] === b[j] ? 'same' : common(i + 1, j) >= common(i, j + 1) ? 'removed' : 'added';
    lines.push({ change, text: (change === 'added' ? b[j] : a[i]) ?? '' });
    if (change !== 'added') i++;
    if (change !== 'removed') j++;
  }
  return [...lines, ...marked('removed', a.slice(i)), ...marked('added', b.slice(j))];
}
