// The output of the runs that this tab starts or resumes, as they print it.

import { send } from './api.js';
import { redraw, refresh } from './loop.js';

/** @type {Map<string, string>} What the current operation of a run has printed, by the run's id. */
export const liveOutput = new Map();

// A browser opens six connections to a server, and polling needs some.
const maxStreams = 3;
const keptCharacters = 20_000;

/**
 * Posts a request that starts or resumes a run, and resolves as soon as it has begun.
 * @param {string} path
 * @param {unknown} json
 */
export async function begin(path, json) {
  const { body, headers } = await send('POST', path, { json, accept: 'text/event-stream' });
  const runId = headers.get('X-Run-Id');
  if (!body || !runId || liveOutput.size >= maxStreams) return body?.cancel();
  liveOutput.set(runId, '');
  follow(runId, body)
    .catch(() => {}) // the run goes on without its stream, and polling finds how it ends
    .finally(() => liveOutput.delete(runId) && refresh());
}

/**
 * @param {string} runId
 * @param {NonNullable<Response['body']>} body
 */
async function follow(runId, body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let [unfinished, name] = ['', ''];
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? '';
    for (const line of lines) {
      if (line.startsWith('event: ')) name = line.slice('event: '.length);
      if (!line.startsWith('data: ')) continue;
      if (name === 'output') {
        const printed = liveOutput.get(runId) + JSON.parse(line.slice('data: '.length)).data;
        liveOutput.set(runId, printed.slice(-keptCharacters));
      } else if (name === 'event') {
        liveOutput.set(runId, '');
        refresh();
      }
    }
    redraw();
  }
}
