import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { test } from 'node:test';
import { ConflictError, PolicyDeniedError, ValidationError } from '@agent-spaces/sdk';
import { client, collect, space } from './harness.js';

const { files } = space;
const guarded = await client.spaces.create({ policyOverrides: { filesystem: { blockedPaths: ['*.pem'] } } });

test('any name reaches its own file', async () => {
  const names = ['-表 #1+50%?.txt', '%2E%2E', '...', 'a\\b', 'tab\tline\n', '😀;&='];
  for (const name of names) await files.write(`odd/${name}`, `\ufeff${name}`);
  for (const name of names) assert.equal(await files.read(`/workspace/odd/${name}`), `\ufeff${name}`);
  assert.deepEqual((await files.list('odd')).map(({ name }) => name).sort(), [...names].sort());
  await assert.rejects(files.delete('odd'), ConflictError);
  await assert.rejects(files.list('odd/...'), /not a directory/);
  assert.ok((await files.list('', { recursive: true })).some(({ path }) => path.endsWith('odd/...')));
  await files.delete('odd', { recursive: true });
  assert.ok(!(await files.list()).some(({ name }) => name === 'odd'));
});

test('a path that climbs out is refused, and reaches no other route', async () => {
  for (const path of ['..', '../', '../..', 'a/../..', '\ud800', '']) {
    await assert.rejects(files.delete(path, { recursive: true }), ValidationError, path);
  }
  assert.notEqual((await space.refresh()).status, 'destroyed');
});

test('bytes arrive unchanged, in whatever form', async () => {
  const bytes = new Uint8Array(randomBytes(3 << 20));
  const halves = [bytes.subarray(0, 1000), bytes.subarray(1000)];
  for (const content of [bytes.buffer, new Blob(halves), new Blob(halves).stream(), Readable.from(halves)]) {
    assert.equal((await files.write('big', content)).size, bytes.length);
    assert.equal(Buffer.compare(await files.readBytes('big'), bytes), 0);
  }
  assert.equal(Buffer.compare(Buffer.concat(await collect(await files.readStream('big'))), bytes), 0);
  for await (const _ of await files.readStream('big')) break;
  await (await files.readStream('big')).cancel();
  await assert.rejects(files.read('big'), /readBytes/);

  await files.write('part', new DataView(bytes.buffer, 5, 3));
  assert.deepEqual(await files.readBytes('part'), bytes.slice(5, 8));
  await files.write('part', '');
  assert.equal(await files.read('part'), '');
  // @ts-expect-error: no content
  await assert.rejects(files.write('part', { a: 1 }), /JSON.stringify/);
});

test('an upload that fails stores nothing, and stops reading', async () => {
  await files.write('whole', 'before');
  const fault = new Error('the source broke');
  async function* broken() {
    yield randomBytes(1 << 20);
    throw fault;
  }
  await assert.rejects(files.write('whole', broken()), (error) => error === fault);
  assert.equal(await files.read('whole'), 'before');

  const source = Readable.from(Array(1000).fill(Buffer.alloc(1 << 20)));
  const released = new Promise((resolve) => source.on('error', () => {}).on('close', resolve));
  await assert.rejects(guarded.files.write('secret.pem', source), PolicyDeniedError);
  await released;
  assert.ok(!source.readableEnded);
});

test('a directory is copied as a tar archive', async () => {
  await files.write('tree/deep/leaf', 'green');
  await files.writeTar('copy', await files.readTar('tree'));
  assert.equal(await files.read('copy/deep/leaf'), 'green');
});

test('an archive that lacks a file fails after the rest, and names it', async () => {
  await guarded.exec('yes | head -c 300000 >a; touch z.pem');
  const chunks: Uint8Array[] = [];
  await assert.rejects(
    async () => {
      for await (const chunk of await guarded.files.readTar()) chunks.push(chunk);
    },
    (error) => error instanceof PolicyDeniedError && String(error.details.paths) === 'z.pem',
  );
  assert.equal((await files.writeTar('rest', Buffer.concat(chunks))).size, 300000);
});
