// Numbers, times and untrusted text, as people read them.

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  const value = count / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59_500) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
  if (ms < 3_570_000) return `${Math.round(ms / 60_000)} min`;
  if (ms < 172_800_000) return `${Math.round(ms / 3_600_000)} h`;
  return `${Math.round(ms / 86_400_000)} days`;
}

/** @param {string} timestamp */
export function relative(timestamp) {
  const ago = Date.now() - Date.parse(timestamp);
  if (Math.abs(ago) < 10_000) return 'just now';
  return ago > 0 ? `${duration(ago)} ago` : `in ${duration(-ago)}`;
}

/**
 * The time of day, with the date unless that is today.
 * @param {string} timestamp
 */
export function moment(timestamp) {
  const date = new Date(timestamp);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * Spells out the characters that could hide or reorder part of a name or a command, or pass for a space.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(
    /(?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{DI}]/gu,
    (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`,
  );
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's sequences begin with ESC
const terminalSequence = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)/g;

/**
 * Gives output without its colours, and of a line that redraws itself only the last state.
 * @param {string} output
 */
export function plain(output) {
  const lines = output.replace(terminalSequence, '').trimEnd().split('\n');
  return lines.map((line) => line.split('\r').findLast(Boolean) ?? '').join('\n');
}

/** @param {Wire.Space} space */
export function nameOf(space) {
  return visible(space.name || space.id);
}
