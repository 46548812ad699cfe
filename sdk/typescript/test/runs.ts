import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ApprovalRequiredError, ConflictError, OperationError, type Run, ValidationError } from '@agent-spaces/sdk';
import { collect, eventually, shell, space, until } from './harness.js';

test('events are told apart by their type', async () => {
  const run = await space.run({
    operations: [
      { type: 'createFile', path: 'a.txt', content: 'hi' },
      { type: 'shell', command: 'cat a.txt; exit 3' },
    ],
  });
  const [written, ran] = run.events;
  assert.ok(written.type === 'createFile' && ran.type === 'shell');
  assert.deepEqual(
    [written.bytesWritten, ran.stdout, ran.exitCode, run.status, run.succeeded],
    [2, 'hi', 3, 'completed', false],
  );
  // @ts-expect-error: only a shell event has one
  assert.equal(written.exitCode, undefined);
  // @ts-expect-error: a shell operation has no path
  await assert.rejects(space.run({ operations: [{ type: 'shell', command: 'true', path: 'a' }] }), ValidationError);
  assert.deepEqual((await space.runs.get(run.id)).events, run.events);
});

test('exec and runCode return what ran, and throw for what did not', async () => {
  const ran = await space.exec('cat; echo $A >&2; pwd; exit 2', { stdin: 'in\n', env: { A: 'b' }, cwd: '/tmp' });
  assert.deepEqual([ran.stdout, ran.stderr, ran.exitCode satisfies number], ['in\n/tmp\n', 'b\n', 2]);
  const late = await space.exec(until('never'), { timeout: 20 });
  assert.deepEqual([late.timedOut, late.exitCode], [true, 124]);
  await assert.rejects(space.exec('true', { cwd: 'nope' }), OperationError);
  await assert.rejects(space.exec('sudo true'), { name: 'PolicyDeniedError', message: /sudo/ });

  await space.runCode('x = 6');
  assert.equal((await space.runCode('x * 7')).results[0]['text/plain'], '42');
  assert.equal((await space.runCode('1 / 0')).exception?.name, 'ZeroDivisionError');
  assert.deepEqual(
    (await space.kernels.list()).map(({ context }) => context),
    ['default'],
  );
  assert.equal((await space.kernels.fork('default', 'copy')).context, 'copy');
  const { results, outputs } = await space.runCode('x', { context: 'copy' });
  assert.deepEqual([results, outputs], [[{ 'text/plain': '6' }], [{ type: 'result', index: 0, main: true }]]);
  await space.kernels.stop('copy');
  await assert.rejects(space.kernels.stop('other'), { name: 'NotFoundError' });
});

test('a run waits for each approval', async () => {
  const run = await space.run(shell('touch one', 'touch two', 'touch three'));
  assert.equal(run.status, 'awaiting_approval');
  const told: string[] = [];
  await run.approve({ onEvent: (event) => told.push(event.type) });
  assert.deepEqual(told, ['shell', 'approvalRequired']);
  await run.deny({ reason: 'not that one' });
  assert.match(JSON.stringify(run.events), /not that one/);
  assert.deepEqual([(await run.cancel()).status, run.pendingApproval], ['cancelled', undefined]);
  await assert.rejects(run.approve(), ConflictError);

  const waiting = await space.exec('touch four').catch((error) => error);
  assert.ok(waiting instanceof ApprovalRequiredError && (await waiting.run.approve()).succeeded);
  await space.run(shell('touch five', 'touch six'), {
    onApproval: ({ details }) => JSON.stringify(details).includes('six'),
  });
  assert.equal((await space.exec('ls one two three four five six')).stdout, 'four\none\nsix\n');
});

test('a stream tells of output while the command runs', async () => {
  const told: string[] = [];
  for await (const update of space.stream(shell(`echo a; ${until('go')}; echo b >&2`))) {
    told.push(update.type === 'output' ? `${update.stream} ${update.data}` : update.type);
    if (update.type === 'output') await space.files.write('go', '');
  }
  assert.deepEqual(told, ['started', 'stdout a\n', 'stderr b\n', 'event', 'run']);
});

test('leaving a stream leaves the run going', async () => {
  let run!: Run;
  for await (const update of space.stream(shell(`echo a; ${until('left')}`))) {
    if (update.type === 'started') run = await space.runs.get(update.runId);
    else break;
  }
  assert.equal((await run.refresh()).status, 'running');
  await space.files.write('left', '');
  await eventually(async () => (await run.refresh()).status !== 'running');
  assert.ok(run.succeeded);
});

test('aborting cancels the run, and throws the reason', async () => {
  const reason = new Error('enough');
  for (const command of [`echo a; ${until('never')}`, 'touch a']) {
    const controller = new AbortController();
    const abort = () => controller.abort(reason);
    const options = { signal: controller.signal, onOutput: abort, onApproval: () => new Promise<boolean>(abort) };
    await assert.rejects(space.exec(command, options), (error) => error === reason);
    assert.equal((await space.runs.list({ limit: 1 }))[0].status, 'cancelled');
  }
  await assert.rejects(collect(space.stream(shell('echo >started'), { signal: AbortSignal.abort(reason) })), reason);
  await assert.rejects(space.files.read('started'), { code: 'FILE_NOT_FOUND' });
});
