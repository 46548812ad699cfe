import assert from 'node:assert/strict';
import type { Socket } from 'node:net';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { AgentSpaces, AtCapacityError } from '@agent-spaces/sdk';
import { client, impostor, relay, shell, space, until } from './harness.js';

/** Drops the connection in place of the first chunk that holds each text in turn. */
function losing(...texts: string[]) {
  const pass = (chunk: Buffer, to: Socket) => {
    if (texts.length === 0 || !chunk.includes(texts[0])) return to.write(chunk);
    texts.shift();
    return to.destroy();
  };
  return { pass, texts };
}

test('a lost answer is asked for again, and nothing is done twice', async () => {
  const { pass, texts } = losing('201 Created', 'X-Run-Id');
  using flaky = await relay(pass);
  await using own = await flaky.client.spaces.create({ metadata: { lost: 'once' } });
  assert.equal((await client.spaces.list({ metadata: { lost: 'once' } })).length, 1);
  const told: string[] = [];
  await own.exec('echo x >>count', { onEvent: (event) => told.push(event.type) });
  assert.deepEqual([await own.files.read('count'), told, texts], ['x\n', ['shell'], []]);
});

test('a deletion whose answer is lost is not repeated', async () => {
  const { pass, texts } = losing();
  using flaky = await relay(pass);
  const far = await flaky.client.spaces.get(space.id);
  await far.files.write('doomed', '');
  for (const remove of [
    () => far.files.delete('doomed'),
    () => far.kernels.stop('a'),
    () => flaky.client.images.delete('a'),
  ]) {
    texts.push('HTTP/1.1');
    await assert.rejects(remove, { name: 'ConnectionError' });
  }
});

test('a run is followed past a broken stream, and each event is told once', async () => {
  using flaky = await relay();
  const told: string[] = [];
  const run = await (await flaky.client.spaces.get(space.id)).run(
    shell('true', `echo a; ${until('mended')}`, 'echo x >>once'),
    {
      onEvent: (event) => told.push(String(event.operationId)),
      onOutput: () => {
        flaky.cut();
        return space.files.write('mended', '');
      },
    },
  );
  assert.deepEqual([run.succeeded, told, await space.files.read('once')], [true, ['op_1', 'op_2', 'op_3'], 'x\n']);
});

test('a one-shot run is found after a broken stream', async () => {
  const { pass, texts } = losing('event: run');
  using flaky = await relay(pass);
  assert.deepEqual([(await flaky.client.run(shell('true'))).succeeded, texts], [true, []]);
});

test("a process's output goes on from where its stream broke", async () => {
  using flaky = await relay();
  const process = await (await flaky.client.spaces.get(space.id)).processes.start(`echo a; ${until('again')}; echo b`);
  let output = '';
  for await (const piece of process.follow()) {
    output += piece.output;
    flaky.cut();
    await space.files.write('again', '');
  }
  assert.deepEqual([output, process.exitCode], ['a\nb\n', 0]);
});

test('a stream may be cut anywhere, and a message may be long', async () => {
  using slow = await relay(async (chunk, to) => {
    for (const byte of chunk) {
      to.write(Uint8Array.of(byte));
      await setImmediate();
    }
  });
  const pieces: string[] = [];
  const text = '表😀é\u2028\r\n\ndata: x';
  const ran = await (await slow.client.spaces.get(space.id)).exec('cat', {
    stdin: text,
    onOutput: ({ data }) => pieces.push(data),
  });
  assert.deepEqual([ran.stdout, pieces.join('')], [text, text]);
  const long = '表'.repeat(300_000);
  assert.ok((await space.exec('cat', { stdin: long })).stdout === long);
});

test('a full server is waited out', async () => {
  const small = { baseUrl: process.env.ONE_SPACE_URL, apiKey: process.env.ONE_SPACE_KEY };
  const first = await new AgentSpaces(small).spaces.create();
  await assert.rejects(new AgentSpaces({ ...small, retryFor: 1 }).spaces.create(), AtCapacityError);
  await assert.rejects(new AgentSpaces(small).spaces.create({ signal: AbortSignal.timeout(50) }), {
    name: 'TimeoutError',
  });
  using watched = await relay(async (chunk, to) => {
    if (chunk.includes('AT_CAPACITY')) await first.destroy();
    to.write(chunk);
  }, small.baseUrl);
  await using second = await new AgentSpaces({ ...small, baseUrl: watched.client.baseUrl }).spaces.create();
  assert.deepEqual([first.status, second.status], ['destroyed', 'ready']);
});

test('what is not a server is reported, and no redirect is followed', async () => {
  const paths: unknown[] = [];
  {
    using other = await impostor((request, response) => {
      paths.push(request.url);
      response.writeHead(request.url?.endsWith('moved') ? 307 : 200, { location: '/elsewhere' }).end('<html>');
    });
    const astray = new AgentSpaces({ baseUrl: `${other.url}/prefix/` });
    for (const id of ['moved', 'page']) await assert.rejects(astray.spaces.get(id), { code: 'UNEXPECTED_ANSWER' });
  }
  assert.deepEqual(paths, ['/prefix/v1/spaces/moved', '/prefix/v1/spaces/page']);
  using dead = await impostor((request) => request.socket.destroy());
  await assert.rejects(new AgentSpaces({ baseUrl: dead.url, retryFor: 1 }).spaces.list(), {
    name: 'ConnectionError',
    message: /127/,
  });
});
