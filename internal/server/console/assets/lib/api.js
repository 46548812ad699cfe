// Requests to the server, and the session that they carry.

/** @typedef {{name: string, admin: boolean}} User */
/** @typedef {{json?: unknown, bytes?: Blob, accept?: string}} Content */

// The cookie goes to every port of this host, and storage belongs to this origin alone. The server wants both.
const tokenName = 'agent-spaces-token';

/** `notice` says why nobody is signed in. */
export const session = { user: /** @type {User | undefined} */ (undefined), notice: '' };

// What one key could see must not stay in memory for the next, so a page holds one session in its life.
let held = false;
addEventListener('storage', ({ key }) => key === tokenName && location.reload());

export class Failure extends Error {
  /**
   * @param {number} status 0 if the server gave no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Resolves once a success begins to arrive.
 * @param {string} method
 * @param {string} path
 * @param {Content} content
 */
export async function send(method, path, { json, bytes, accept = 'application/json' } = {}) {
  const token = localStorage.getItem(tokenName) ?? '';
  const headers = new Headers({ Accept: accept, 'X-Console-Token': token });
  const body = bytes ?? JSON.stringify(json);
  if (body !== undefined) headers.set('Content-Type', bytes ? 'application/octet-stream' : 'application/json');
  const response = await fetch(path, { method, headers, body, cache: 'no-store' }).catch(() => {
    throw new Failure(0, 'The server does not answer.');
  });
  if (response.ok) return response;
  // A sign-in that is refused, as with a spent link, says nothing of the session that there is.
  if (response.status === 401 && session.user && path !== '/console/session') {
    Object.assign(session, { user: undefined, notice: 'Your session has ended. Sign in again.' });
  }
  const answer = await response.json().catch(() => undefined);
  throw new Failure(response.status, answer?.error?.message ?? `The server answered with status ${response.status}.`);
}

/**
 * Keeps the digits of an integer that a number would round, since an approval must show the id that the tool will get.
 * @param {Response} response
 */
async function envelope(response) {
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const exact = (_, value, { source = '' } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? Reflect.get(JSON, 'rawJSON')(source) : value;
  return JSON.parse(await response.text(), exact);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [json]
 * @returns {Promise<any>} The envelope's data.
 */
export async function call(method, path, json) {
  return (await envelope(await send(method, path, { json }))).data;
}

/**
 * @param {string} path
 * @param {Record<string, string | number>} query Empty values are left out.
 * @returns {Promise<{items: any[], hasMore: boolean}>}
 */
export async function list(path, query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  const { data, meta } = await envelope(await send('GET', `${path}?${new URLSearchParams(given)}`));
  return { items: data ?? [], hasMore: Boolean(meta.hasMore) };
}

/** @param {{key: string} | {code: string}} credential */
export async function signIn(credential) {
  const { token, name, admin } = await call('POST', '/console/session', credential);
  localStorage.setItem(tokenName, token);
  if (held) location.reload();
  else Object.assign(session, { user: { name, admin }, notice: '' });
  held = true;
}

/** Takes up the session of an earlier visit, if it still lasts. */
export async function resumeSession() {
  if (!localStorage.getItem(tokenName)) return;
  try {
    session.user = await call('GET', '/console/session');
    held = true;
  } catch (error) {
    if (error instanceof Failure && error.status === 401) localStorage.removeItem(tokenName);
    else session.notice = explain(error);
  }
}

export async function signOut() {
  await send('DELETE', '/console/session');
  localStorage.removeItem(tokenName);
  location.replace('/');
}
