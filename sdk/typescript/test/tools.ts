import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  anthropicTools,
  openaiResponsesTools,
  openaiTools,
  runAnthropicTool,
  runOpenAIResponsesTool,
  runOpenAITool,
  runTool,
} from '@agent-spaces/sdk';
import { space, until } from './harness.js';

test("each provider's call gets an answer in its own shape", async () => {
  const names = ['execute_python', 'run_shell', 'write_file', 'read_file', 'edit_file', 'list_files'];
  assert.deepEqual(
    anthropicTools.map(({ name }) => name),
    names,
  );
  assert.deepEqual(
    openaiTools.map((tool) => tool.function.parameters),
    anthropicTools.map((tool) => tool.input_schema),
  );
  assert.deepEqual(
    openaiResponsesTools.map(({ name }) => name),
    names,
  );

  const call = { id: 'a', function: { name: 'write_file', arguments: '{"path": "note", "content": "hi"}' } };
  assert.deepEqual(await runOpenAITool(space, call), { role: 'tool', tool_call_id: 'a', content: 'Wrote 2 bytes to note.' });

  const data = btoa('GIF89a');
  const code = `class Plot:\n  def _repr_png_(self): return b"GIF89a"\nprint("drawn")\nPlot()`;
  assert.deepEqual(await runAnthropicTool(space, { id: 'b', name: 'execute_python', input: { code } }), {
    type: 'tool_result',
    tool_use_id: 'b',
    is_error: false,
    content: [
      { type: 'text', text: 'drawn\n[an image]' },
      { type: 'image', source: { type: 'base64', media_type: 'image/gif', data } },
    ],
  });

  await space.files.write('plot.gif', 'GIF89a');
  const { output } = await runOpenAIResponsesTool(space, { call_id: 'c', name: 'read_file', arguments: '{"path": "plot.gif"}' });
  assert.deepEqual(output[1], { type: 'input_image', image_url: `data:image/gif;base64,${data}` });
});

test("a model's failures are results that say what went wrong", async () => {
  await space.files.write('binary', Uint8Array.of(255));
  await space.files.write('fake.png', 'text');
  const cases: [string, unknown, RegExp][] = [
    ['constructor', {}, /no tool "constructor"; use one of execute_python/],
    ['run_shell', '{"command": ', /one JSON object/],
    ['run_shell', {}, /"command" to be a string/],
    ['run_shell', { command: 'true', cwd: 'a' }, /no argument "cwd"/],
    ['run_shell', { command: 'true', timeout: 'soon' }, /number of seconds/],
    ['run_shell', { command: 'echo no >&2; exit 3', timeout: 1e9, background: null }, /^\[stderr\]\nno\n\[exit code 3\]$/],
    ['run_shell', { command: until('never'), timeout: '0.02' }, /timed out/],
    ['run_shell', { command: 'touch a' }, /denied by the policy/],
    ['run_shell', { command: 'echo oh; exit 5', background: 'true', timeout: 60 }, /^oh\n.*exit code 5/],
    ['execute_python', { code: '1 / 0' }, /ZeroDivisionError/],
    ['read_file', { path: '../a' }, /^Error: path: .*climbs out/],
    ['edit_file', { path: 'fake.png', old_text: 't', new_text: '' }, /old_text.*set replace_all/],
    ['list_files', { path: 'binary' }, /not a directory/],
    ['read_file', { path: 'binary' }, /read it with execute_python/],
    ['read_file', { path: 'fake.png' }, /not the image/],
  ];
  for (const [name, input, expected] of cases) {
    const { text, isError } = await runTool(space, name, input);
    assert.match(text, expected);
    assert.ok(isError, text);
  }
  await assert.rejects(runTool(space, 'run_shell', { command: 'true' }, { signal: AbortSignal.abort() }), { name: 'AbortError' });
});

test('a file is edited and listed', async () => {
  await space.files.write('few/sub/a\nb', 'aXa');
  await runTool(space, 'edit_file', { path: 'few/sub/a\nb', old_text: 'a', new_text: '', replace_all: true });
  assert.equal(
    (await runTool(space, 'list_files', { path: 'few', recursive: true })).text,
    'few/sub/\n"few/sub/a\\nb" (1 bytes)',
  );
  assert.match((await runTool(space, 'list_files', '')).text, /^few\/$/m);
});

test('long output keeps its ends, and a server is left running', async () => {
  const { text } = await runTool(space, 'run_shell', { command: `echo ${'😀'.repeat(500)}` }, { maxText: 100 });
  assert.match(text, /^😀+\n\[\.\.\. \d+ characters left out \.\.\.\]\n😀+\n\[exit code 0\]$/u);
  const started = await runTool(space, 'run_shell', { command: 'python3 -m http.server 8124', background: true, timeout: 60 });
  assert.match(started.text, /listening on port 8124\]$/);
  assert.ok((await space.fetch(8124, '/', { method: 'HEAD' })).ok);
});
