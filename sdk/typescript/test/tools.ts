import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  anthropicTools,
  openaiResponsesTools,
  openaiTools,
  runAnthropicTool,
  runOpenAIResponsesTool,
  runOpenAITool,
} from '@agent-spaces/sdk';
import { space } from './harness.js';

test("each provider's call gets an answer in its own shape", async () => {
  const names = [
    'execute_python',
    'run_shell',
    'write_file',
    'read_file',
    'edit_file',
    'list_files',
    'search_files',
    'check_background',
  ];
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
  assert.deepEqual(await runOpenAITool(space, call), {
    role: 'tool',
    tool_call_id: 'a',
    content: 'Wrote 2 bytes to note.',
  });

  const data = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAAEElEQVR4nGJiYGAABAAA//8ADAADcZGLFwAAAABJRU5ErkJggg==';
  const code = `import base64\nclass Plot:\n  def _repr_png_(self): return base64.b64decode("${data}")\nprint("drawn")\nPlot()`;
  assert.deepEqual(await runAnthropicTool(space, { id: 'b', name: 'execute_python', input: { code } }), {
    type: 'tool_result',
    tool_use_id: 'b',
    is_error: false,
    content: [
      { type: 'text', text: 'drawn\n[an image]' },
      { type: 'image', source: { type: 'base64', media_type: 'image/png', data } },
    ],
  });

  await space.files.write('plot.png', Buffer.from(data, 'base64'));
  const { output } = await runOpenAIResponsesTool(space, {
    call_id: 'c',
    name: 'read_file',
    arguments: '{"path": "plot.png"}',
  });
  assert.deepEqual(output[1], { type: 'input_image', image_url: `data:image/png;base64,${data}` });
});

test("a model's failures are results, and an abort is not", async () => {
  const cases: [string, unknown, RegExp][] = [
    ['constructor', {}, /execute_python/],
    ['', undefined, /execute_python/],
    ['run_shell', '{"command": ', /JSON/],
    ['run_shell', undefined, /command/],
    ['run_shell', { command: 'echo no >&2; exit 3' }, /no\n\[exit code 3\]$/],
    ['run_shell', { command: 'touch a' }, /denied/],
  ];
  for (const [name, input, expected] of cases) {
    const { text, failed, images } = await space.callTool(name, input);
    assert.match(text, expected);
    assert.deepEqual([failed, images], [true, []]);
  }
  await assert.rejects(space.callTool('run_shell', { command: 'true' }, { signal: AbortSignal.abort() }), {
    name: 'AbortError',
  });
});
