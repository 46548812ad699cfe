import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { type AddressInfo, connect, createServer as createTcpServer, type Socket } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { AgentSpaces, type Message } from '@agent-spaces/sdk';

export const client = new AgentSpaces();
/** Shared by the tests that need no space of their own. `touch` needs approval in it. */
export const space = await client.spaces.create({ policyOverrides: { shell: { approvalRequired: ['touch'] } } });

export const shell = (...commands: string[]): Message => ({
  operations: commands.map((command) => ({ type: 'shell', command })),
});
/** A command that waits until a file exists. */
export const until = (file: string) => `until [ -e ${file} ]; do sleep 0.01; done`;

export async function eventually(holds: () => Promise<unknown>): Promise<void> {
  while (!(await holds())) await setTimeout(10);
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** Plays something that is not the server. */
export async function impostor(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    [Symbol.dispose]: () => void server.close().closeAllConnections(),
  };
}

/** Stands between a client and the real server. `pass` sends on what the server said, and by default all of it. */
export async function relay(pass = (chunk: Buffer, to: Socket): unknown => to.write(chunk), target = client.baseUrl) {
  const sockets = new Set<Socket>();
  const server = createTcpServer({ noDelay: true }, (near) => {
    const far = connect(Number(new URL(target).port), '127.0.0.1');
    for (const socket of [near, far]) sockets.add(socket.on('error', () => {}));
    near.on('close', () => far.destroy()).pipe(far);
    const forward = async () => {
      for await (const chunk of far) await pass(chunk, near);
    };
    forward().then(
      () => near.end(),
      () => near.destroy(),
    );
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  return {
    client: new AgentSpaces({ baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }),
    cut,
    [Symbol.dispose]: () => {
      server.close();
      cut();
    },
  };
}
