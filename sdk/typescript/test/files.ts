import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { Readable } from 'node:stream';
import { test } from 'node:test';
import {
  AgentSpaces,
  ConflictError,
  ForbiddenError,
  PolicyDeniedError,
  TooLargeError,
  ValidationError,
} from '@agent-spaces/sdk';
import { client, collect, impostor, space } from './harness.js';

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

test('a path that climbs to the root is refused, and reaches no other route', async () => {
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

test('a watch sees what the other file calls do', async () => {
  assert.deepEqual([await files.mkdir('seen/b'), await files.mkdir('seen/b')], [true, false]);
  await using watch = await files.watch('seen', { recursive: true });
  await files.write('seen/b/f', 'abc');
  await files.move('seen/b/f', 'seen/g');
  const { size, mode, owner } = await files.stat('seen/g', { user: 'agent' });
  assert.deepEqual([size, mode, owner], [3, 0o644, 'agent']);
  const { matches } = await files.search({ pattern: 'b', path: 'seen' });
  assert.deepEqual(matches, [{ path: 'seen/g', line: 1, text: 'abc' }]);
  await assert.rejects(files.move('seen/g', 'seen/b'), { details: { reason: 'exists' } });
  await files.move('seen', 'unseen');
  const seen = (await collect(watch)).map(({ type, path }) => `${type} ${path}`);
  assert.deepEqual(seen, ['create seen/b/f', 'rename seen/b/f', 'create seen/g', 'rename seen']);
  await assert.rejects(files.list('/etc', { user: 'root' }), /sudo/);

  const quiet = await files.watch('unseen');
  const waiting = collect(quiet);
  quiet.close();
  assert.deepEqual(await waiting, []);
});

function scratch() {
  const path = fs.mkdtempSync(`${tmpdir()}/sdk-`);
  return { path, [Symbol.dispose]: () => fs.rmSync(path, { recursive: true }) };
}

test('a directory goes up and comes down by its path', async () => {
  using dir = scratch();
  const [source, long, split] = [`${dir.path}/source`, `d/${'表'.repeat(80)}`, `${'a'.repeat(90)}/${'b'.repeat(90)}`];
  const content = randomBytes(300_001);
  for (const name of ['d/empty', 'left', split]) fs.mkdirSync(`${source}/${name}`, { recursive: true });
  fs.writeFileSync(`${source}/${long}`, content, { mode: 0o755 });
  fs.symlinkSync(long, `${source}/link`);
  fs.symlinkSync('/etc', `${source}/out`);
  assert.equal((await files.uploadDir(source, 'up', { exclude: (name) => name === 'left' })).size, content.length);
  const check = (copy: string) => {
    assert.deepEqual(fs.readdirSync(copy).sort(), ['a'.repeat(90), 'd', 'link']);
    assert.deepEqual([fs.readdirSync(`${copy}/d/empty`), fs.readdirSync(`${copy}/${split}`)], [[], []]);
    assert.equal(fs.readlinkSync(`${copy}/link`), long);
    assert.ok(content.equals(fs.readFileSync(`${copy}/link`)) && fs.statSync(`${copy}/link`).mode & 0o100);
  };
  for (const overwrite of [false, true]) {
    assert.deepEqual(await files.downloadDir('up', `${dir.path}/a`, { overwrite }), ['out']);
    check(`${dir.path}/a`);
  }
  await assert.rejects(files.downloadDir('up', `${dir.path}/a`), /not empty/);
  await assert.rejects(files.uploadDir(`${dir.path}/missing`), /ENOENT/);
  await space.exec('truncate -s 20M up/sparse');
  await assert.rejects(files.downloadDir('up', `${dir.path}/b`, { maxBytes: 1 << 20 }), TooLargeError);
  await space.exec('chmod 0 up/sparse');
  await assert.rejects(files.downloadDir('up', `${dir.path}/c`), ForbiddenError);
  check(`${dir.path}/c`);
  await files.delete('up', { recursive: true });
});

test('a hostile archive changes nothing outside its directory', async () => {
  const make = `import sys, tarfile
with tarfile.open("hostile.tar", "w") as archive:
    for name, kind, to in (text.split(":") for text in sys.argv[1:]):
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname, entry.mode = kind.encode(), to, 0o6755
        archive.addfile(entry)`;
  await files.write('hostile.py', make);
  for (const [entries, refused] of Object.entries({
    'a/../../secret:0:': true,
    'here:2:. here/up:2:..': true,
    'here:2:. up:2:here/..': false,
    'old-dir/secret:0:': true,
    'old-dir/:5: old-dir/secret:0:': true,
    'old-link:0: old-hard:0: up:0:': false,
    'up:1:../secret': false,
  })) {
    assert.equal((await space.exec(`python3 hostile.py ${entries}`)).exitCode, 0);
    const archive = await files.readBytes('hostile.tar');
    using server = await impostor((request, response) => {
      const isArchive = request.headers.accept === 'application/x-tar';
      response.setHeader('content-type', isArchive ? 'application/x-tar' : 'application/json');
      response.end(isArchive ? archive : JSON.stringify({ data: { id: 'spc_1' }, meta: {} }));
    });
    using outside = scratch();
    const inside = `${outside.path}/in`;
    fs.mkdirSync(inside);
    fs.writeFileSync(`${outside.path}/secret`, 'safe');
    fs.symlinkSync('..', `${inside}/old-dir`);
    fs.symlinkSync('../secret', `${inside}/old-link`);
    fs.linkSync(`${outside.path}/secret`, `${inside}/old-hard`);
    const hostile = await new AgentSpaces({ baseUrl: server.url }).spaces.get('spc_1');
    const download = hostile.files.downloadDir('.', inside, { overwrite: true });
    await (refused ? assert.rejects(download, ValidationError, entries) : download);
    assert.deepEqual(fs.readdirSync(outside.path).sort(), ['in', 'secret']);
    assert.equal(fs.readFileSync(`${outside.path}/secret`, 'utf8'), 'safe');
    assert.ok(!fs.existsSync(`${inside}/up/secret`), entries);
    assert.ok(fs.readdirSync(inside).every((name) => !(fs.lstatSync(`${inside}/${name}`).mode & 0o6000)));
  }
});
