import { toStream } from './http.js';
import type { Transport } from './transport.js';

/** Sends one request to the program behind `root`, a port's route. */
export async function fetchPort(
  transport: Transport,
  root: string,
  path: string,
  init: RequestInit,
): Promise<Response> {
  // Resolved on its own, a path cannot climb out of the port's route with the key.
  const request = new Request(`http://space/${path.replace(/^\//, '')}`, init);
  const { pathname, search } = new URL(request.url);
  const headers: Record<string, string> = {};
  request.headers.forEach((value, name) => {
    headers[name] = value;
  });
  const answer = await transport.send({
    method: request.method,
    path: root + pathname + search,
    headers,
    body: init.body == null ? undefined : new Uint8Array(await request.arrayBuffer()),
    signal: init.signal ?? undefined,
  });
  const received = new Headers();
  for (const [name, values = []] of Object.entries(answer.headers)) {
    for (const value of [values].flat()) received.append(name, value);
  }
  const empty = [204, 205, 304].includes(answer.status);
  if (empty) answer.close();
  return new Response(empty ? null : toStream(answer), { status: answer.status, headers: received });
}
