import assert from 'node:assert/strict';
import { mkdir, mkdtemp, readFile, rm, truncate, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { BuildFailedError, NotSupportedError, type wire } from '@agent-spaces/sdk';
import { client } from './harness.js';

test('a directory is built without sending what it ignores', async () => {
  const files: { dockerignore: string; kept: string[]; ignored: string[] } = JSON.parse(
    await readFile(process.env.DOCKERIGNORE_CASE ?? '', 'utf8'),
  );
  const context = await mkdtemp(join(tmpdir(), 'context-'));
  await using _ = { [Symbol.asyncDispose]: () => rm(context, { recursive: true }) };
  for (const name of [...files.kept, ...files.ignored]) {
    await mkdir(dirname(join(context, name)), { recursive: true });
    await writeFile(join(context, name), '');
    // The server would refuse a context with one of these.
    if (files.ignored.includes(name)) await truncate(join(context, name), 100 << 20);
  }
  await writeFile(join(context, '.dockerignore'), files.dockerignore);
  await writeFile(join(context, 'Dockerfile'), 'FROM host\nARG A\nWORKDIR /app\nCOPY . .\nRUN echo $A');
  const logs: wire.BuildLog[] = [];
  const onLog = (log: wire.BuildLog) => logs.push(log);
  const image = await client.images.build({ name: 'app', context, args: { A: 'said' }, limits: { diskMb: 64 }, onLog });
  assert.deepEqual(logs.at(-1), { line: 5, kind: 'stdout', text: 'said\n' });
  {
    await using space = await client.spaces.create({ image: image.name });
    assert.deepEqual((await space.exec('find * -type f')).stdout.trim().split('\n').sort(), files.kept);
  }
  await client.images.delete('app');
  assert.equal(await client.images.clearBuildCache(), 2);
});

test('a build that fails names its line, and one that is aborted ends', async () => {
  const build = (last: string, more = {}) =>
    client.images.build({ name: 'bad', dockerfile: `FROM host\n${last}`, ...more });
  await assert.rejects(build('RUN exit 3'), (error) => error instanceof BuildFailedError && error.details.line === 2);
  await assert.rejects(build('ONBUILD RUN true'), NotSupportedError);
  const stop = new AbortController();
  const onLog = ({ kind }: wire.BuildLog) => kind === 'stdout' && stop.abort();
  await assert.rejects(build('RUN echo begun; sleep 600', { signal: stop.signal, onLog }), { name: 'AbortError' });
});
