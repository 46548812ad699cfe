// How state reaches the screen: whoever changes it asks for a redraw, and whoever changes the server's for a refresh.

import { explain } from './api.js';

/**
 * @typedef {object} Page
 * @property {string} key Pages with one key share their elements, as the tabs of a space do.
 * @property {() => string} title
 * @property {() => Promise<unknown>} load Fetches what is new. It is polled, and never runs twice at once.
 * @property {() => import('./dom.js').Child} view Gives nothing until the first load.
 */

export const signals = new EventTarget();

let drawQueued = false;

export function redraw() {
  if (drawQueued) return;
  drawQueued = true;
  queueMicrotask(() => {
    drawQueued = false;
    signals.dispatchEvent(new Event('draw'));
  });
}

/** Polls now, without waiting for the timer. */
export function refresh() {
  redraw();
  signals.dispatchEvent(new Event('poll'));
}

/**
 * Wraps load so that it runs once at a time. A call that comes meanwhile makes it run again afterwards.
 * @param {() => Promise<unknown>} load
 */
export function poller(load) {
  let [running, wanted] = [false, false];
  const state = {
    /** @type {unknown} What the last run threw. */
    error: undefined,
    async poll() {
      wanted = true;
      if (running) return;
      running = true;
      while (wanted) {
        wanted = false;
        state.error = await load().then(
          () => undefined,
          (error) => error,
        );
        redraw();
      }
      running = false;
    },
  };
  return state;
}

/** @type {Set<{key: number, text: string, failed: boolean}>} */
export const notices = new Set();
let noticeCount = 0;

/**
 * Shows a message for a moment. One about a failure stays until it is dismissed, or the next action begins.
 * @param {string} text
 */
export function notify(text, failed = false) {
  const notice = { key: noticeCount++, text, failed };
  notices.add(notice);
  if (!failed) setTimeout(() => notices.delete(notice) && redraw(), 4000);
  redraw();
}

/** @type {Set<string>} The names of the actions under way. */
export const busy = new Set();

/**
 * Carries out what the user asked for, once at a time for each name, and reports a failure.
 * @param {string} name
 * @param {() => unknown} action
 */
export async function act(name, action) {
  if (busy.has(name)) return;
  busy.add(name);
  notices.clear();
  redraw();
  try {
    await action();
  } catch (error) {
    notify(explain(error), true);
  }
  busy.delete(name);
  refresh();
}
