import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import * as sdk from '@agent-spaces/sdk';
import { client, collect, eventually, impostor, space } from './harness.js';

const { AgentSpaces, NotFoundError, UnauthorizedError, ValidationError } = sdk;

test('require and import give the same things', () => {
  const required = createRequire(import.meta.url)('@agent-spaces/sdk');
  assert.ok('defineTool' in required);
  for (const name of Object.keys(required)) assert.equal(Reflect.get(sdk, name), required[name], name);
});

test('a local server is found, and its saved key goes nowhere else', async () => {
  const { AGENT_SPACES_API_KEY: key, AGENT_SPACES_BASE_URL, ...env } = process.env;
  const dataDir = mkdtempSync(join(String(env.AGENT_SPACES_DATA_DIR), 'local'));
  writeFileSync(join(dataDir, 'server.url'), `${client.baseUrl}\n`);
  writeFileSync(join(dataDir, 'admin.key'), `${key}\n`);
  const overheard: unknown[] = [];
  using other = await impostor((request, response) => {
    overheard.push(request.headers.authorization);
    response.end();
  });
  const program = join(import.meta.dirname, 'local.cjs');
  const addresses = ['', `${client.baseUrl.replace('127.0.0.1', 'localhost')}/v1/`, other.url];
  const proxy = { HTTP_PROXY: other.url, http_proxy: other.url, NO_PROXY: '', no_proxy: '', NODE_USE_ENV_PROXY: '1' };
  const { stdout } = await promisify(execFile)(process.execPath, [program, space.id, ...addresses], {
    env: { ...env, ...proxy, AGENT_SPACES_DATA_DIR: dataDir },
  });
  assert.deepEqual(stdout.trim().split('\n'), [client.baseUrl, client.baseUrl, 'NO_API_KEY']);
  assert.deepEqual(overheard, []);
});

test('bad settings and refusals are typed errors', async () => {
  for (const options of [
    { baseUrl: 'localhost:1' },
    { baseUrl: 'http://a:b@c' },
    { apiKey: 'a\nb' },
    { retryFor: -1 },
  ]) {
    assert.throws(() => new AgentSpaces(options), ValidationError);
  }
  await assert.rejects(new AgentSpaces({ apiKey: 'wrong' }).spaces.list(), UnauthorizedError);
  await assert.rejects(client.spaces.get(''), ValidationError);
  for (const id of ['spc_nope', '..', '.', 'a/b?c']) {
    await assert.rejects(client.spaces.get(id), {
      name: 'NotFoundError',
      code: 'SPACE_NOT_FOUND',
      status: 404,
      requestId: /^req_/,
    });
  }
  await assert.rejects(client.spaces.create({ limits: { cpus: -1 } }), {
    name: 'ValidationError',
    details: { field: 'limits.cpus' },
  });
  assert.ok(!JSON.stringify([client, space]).includes(String(process.env.AGENT_SPACES_API_KEY)));
});

test('a space is changed, paused, forked, saved and destroyed', async () => {
  let id: string;
  {
    await using own = await client.spaces.create({ name: 'a', metadata: { team: 'x & y', old: 1 }, ttlSeconds: 100 });
    id = own.id;
    const expiry = Date.parse(String(own.expiresAt));
    assert.equal((await own.usage()).running, true);
    await own.extend(50);
    assert.equal(Date.parse(String(own.expiresAt)) - expiry, 50_000);
    await own.update({ name: 'b', metadata: { old: null } });
    assert.deepEqual([own.name, own.metadata], ['b', { team: 'x & y' }]);
    assert.deepEqual(
      JSON.stringify(await client.spaces.list({ metadata: { team: 'x & y' } })),
      JSON.stringify([await own.refresh()]),
    );

    await own.files.write('kept', 'yes');
    assert.equal((await own.pause({ keepProcesses: true })).frozen, true);
    assert.equal((await own.pause()).status, 'paused');
    assert.equal(own.frozen, undefined);
    const fork = await own.fork({ name: 'c' });
    assert.deepEqual([fork.name, await fork.files.read('kept')], ['c', 'yes']);
    await client.spaces.delete(fork.id);
    assert.equal((await fork.refresh()).status, 'destroyed');

    await own.snapshot('team/saved:1');
    const run = await client.run({
      space: { image: 'team/saved:1' },
      operations: [{ type: 'readFile', path: 'kept' }],
    });
    assert.ok(run.succeeded);
    assert.equal((await client.images.list())[0]?.name, 'team/saved:1');
    await eventually(() =>
      client.images.delete('team/saved:1').then(
        () => true,
        (error) => assert.equal(error.code, 'CONFLICT'),
      ),
    );
    await assert.rejects(client.images.delete('team/saved:1'), NotFoundError);
  }
  assert.equal((await client.spaces.get(id)).status, 'destroyed');
});

test('a list walks every page, also while items join or leave it', async () => {
  await using own = await client.spaces.create({ policyOverrides: { shell: { approvalRequired: ['touch'] } } });
  const first = await own.run({ operations: Array.from({ length: 210 }, () => ({ type: 'readFile', path: 'none' })) });
  const decisions = await own.audit({ kind: 'decision' });
  assert.equal(decisions.length, 210);
  const whileGrowing = [];
  for await (const entry of own.audit({ kind: 'decision' })) {
    if (whileGrowing.push(entry) === 1) await own.files.write('new', '');
  }
  assert.deepEqual(whileGrowing, decisions);

  const ids = [first.id];
  while (ids.length < 104) ids.unshift((await own.run({ operations: [{ type: 'shell', command: 'touch a' }] })).id);
  assert.deepEqual(
    (await collect(own.runs.list())).map((run) => run.id),
    ids,
  );
  assert.deepEqual(
    (await own.runs.list({ limit: 1 })).map((run) => run.id),
    ids.slice(0, 1),
  );
  const met: string[] = [];
  for await (const run of own.runs.list({ status: 'awaiting_approval' })) {
    if (met.push(run.id) <= 3) await run.cancel();
  }
  assert.deepEqual(met, ids.slice(0, -1));
});

test('a task is followed, resumed and cancelled', async () => {
  const task = await client.tasks.create({ task: 'print 42', test: 'assert False', maxAttempts: 1 });
  assert.deepEqual((await collect(task.follow())).map((event) => event.type).slice(0, 2), ['code', 'result']);
  assert.deepEqual([task.status, task.succeeded], ['failed', false]);
  await task.resume({ maxAttempts: 1 });
  assert.equal((await task.wait()).attempts.length, 2);

  const endless = await client.tasks.create({ task: 'never answer' });
  await assert.rejects(endless.wait({ signal: AbortSignal.timeout(1) }), { name: 'TimeoutError' });
  await (await client.tasks.get(endless.id)).cancel();
  assert.equal((await endless.refresh()).status, 'cancelled');
  assert.deepEqual(
    (await client.tasks.list({ status: 'failed' })).map(({ id }) => id),
    [task.id],
  );
});
