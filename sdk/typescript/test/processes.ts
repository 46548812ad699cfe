import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NotFoundError, WaitTimeoutError } from '@agent-spaces/sdk';
import { collect, eventually, space } from './harness.js';

test('a process is fed, followed and signalled', async () => {
  const counter = await space.processes.start('wc -c; exit 4');
  await counter.write(new Uint8Array((1 << 20) + 1).fill(255));
  await counter.write('表');
  await counter.closeInput();
  assert.equal((await collect(counter.follow())).map(({ output }) => output).join(''), '1048580\n');
  assert.deepEqual([counter.exitCode, (await counter.read({ from: 5 })).output], [4, '80\n']);

  let id: string;
  {
    await using idle = await space.processes.start('exec cat');
    id = idle.id;
    assert.equal((await space.processes.list({ status: 'running', limit: 1 }))[0].id, id);
    await idle.signal();
    assert.equal((await idle.wait()).exitCode, 143);
  }
  await assert.rejects(space.processes.get(id), NotFoundError);
});

test('a wait times out and leaves the process, whose stderr is read apart', async () => {
  await using process = await space.processes.start('echo $$; echo oops >&2; cat', { separateStderr: true });
  await assert.rejects(process.wait({ timeout: 100 }), WaitTimeoutError);
  await assert.rejects(collect(process.follow({ timeout: 100 })), { code: 'WAIT_TIMEOUT' });
  await assert.rejects(process.wait({ timeout: 60_000, signal: AbortSignal.timeout(50) }), { name: 'TimeoutError' });
  await process.closeInput();
  const pieces = await collect(process.follow({ stream: 'stderr', timeout: 60_000 }));
  assert.deepEqual([pieces.map(({ output }) => output).join(''), process.exitCode], ['oops\n', 0]);
  assert.equal((await process.read()).output, `${process.pid}\n`);
});

test('a session keeps its state, and a program takes arguments and bytes', async () => {
  await space.exec('cd /tmp', { session: 'main' });
  const stdin = Uint8Array.of(255, 0);
  const { stdout } = await space.exec(['sh', '-c', 'echo $PWD "$0"; wc -c', '$a b'], { session: 'main', stdin });
  assert.equal(stdout, '/tmp $a b\n2\n');
  assert.equal((await space.sessions.list())[0].name, 'main');
  await space.sessions.stop('main');
  assert.deepEqual(await space.sessions.list(), []);
});

test('a port is fetched and previewed', async () => {
  await space.files.write('site/page', 'hello');
  assert.equal((await space.fetch(8123)).status, 502);
  await using _ = await space.processes.start('python3 -m http.server 8123', { cwd: 'site' });
  await eventually(async () => (await (await space.fetch(8123, '/page?a=1')).text()) === 'hello');
  assert.equal(await (await space.fetch(8123, '../%2e%2e/page')).text(), 'hello');
  assert.equal((await space.fetch(8123, '/', { method: 'POST', body: 'a' })).status, 501);
  const preview = await space.preview(8123, { ttlSeconds: 60 });
  assert.match(new URL(preview.url).hostname, /\.localhost$/);
  assert.ok(Date.parse(preview.expiresAt) <= Date.now() + 61_000);
});

test('a desktop is refused where a terminal is', async () => {
  await assert.rejects(space.desktop(), { code: 'POLICY_DENIED', message: /terminal/ });
});
