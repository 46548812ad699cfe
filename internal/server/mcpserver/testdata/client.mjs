// Drives the server with the official client, in the oldest and the newest way of connecting.
// Usage: node client.mjs stdio COMMAND ARG... | node client.mjs http URL KEY
// The space's policy must ask for approval of rm.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(`${process.env.SPACES_TEST_TOOLS}/`);
const { Client, StreamableHTTPClientTransport } = require('@modelcontextprotocol/client');
const { StdioClientTransport } = require('@modelcontextprotocol/client/stdio');

const [kind, target, ...rest] = process.argv.slice(2);

function transport() {
  if (kind === 'stdio') {
    return new StdioClientTransport({ command: target, args: rest, env: process.env });
  }
  return new StreamableHTTPClientTransport(new URL(target), {
    requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } },
  });
}

async function exercise(mode, version) {
  const client = new Client(
    { name: 'test', version: '1' },
    { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
  );
  const questions = [];
  let action;
  client.setRequestHandler('elicitation/create', (request) => {
    questions.push(request.params.message);
    return action === 'accept' ? { action, content: { approve: true } } : { action };
  });
  const link = transport();
  await client.connect(link);
  assert.equal(client.getNegotiatedProtocolVersion(), version);
  assert.match(client.getInstructions(), /working directory/);

  async function expect(name, args, pattern, failed = false, options = {}) {
    const result = await client.callTool({ name, arguments: args }, options);
    assert.match(result.content[0].text, pattern);
    assert.equal(result.isError ?? false, failed, result.content[0].text);
    return result;
  }

  const tools = (await client.listTools()).tools.filter(({ name }) => !name.startsWith('browser_'));
  assert.deepEqual(Object.fromEntries(tools.map((tool) => [tool.name, tool.annotations.readOnlyHint])), {
    check_background: false,
    edit_file: false,
    execute_python: false,
    list_files: true,
    read_file: true,
    run_shell: false,
    search_files: true,
    send_file: true,
    write_file: false,
  });

  await expect('write_file', { path: `${version}/a`, content: 'one' }, /Wrote 3/);
  await expect('edit_file', { path: `${version}/a`, old_text: 'one', new_text: 'three' }, /Edited/);
  await expect('read_file', { path: `${version}/a` }, /^three$/);
  await expect('list_files', { path: version }, /a \(5 bytes\)/);
  await expect('run_shell', { command: 'exit 3' }, /exit code 3/, true);
  await expect('run_shell', { cmd: 'ls' }, /no argument "cmd"/, true);

  const sent = await expect('send_file', { path: `${version}/a` }, /Attached/);
  assert.equal(atob(sent.content[1].resource.blob), 'three');

  const png = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==';
  await expect('execute_python', { code: `import base64; png = base64.b64decode('${png}')` }, /no output/);
  const plot = await expect('execute_python', { code: 'class P:\n def _repr_png_(self): return png\nP()' }, /image/);
  assert.deepEqual(plot.content[1], { type: 'image', mimeType: 'image/png', data: png });

  // The command holds a lock until it is killed, and is cancelled once its output has come as progress.
  const stop = new AbortController();
  const onprogress = ({ message }) => message === 'held\n' && stop.abort();
  const holder = {
    name: 'run_shell',
    arguments: { command: 'flock /tmp/l sh -c "echo held; sleep 300"', timeout: 300 },
  };
  await assert.rejects(client.callTool(holder, { onprogress, signal: stop.signal }));
  assert.ok(stop.signal.aborted);
  await expect('run_shell', { command: 'flock /tmp/l true' }, /exit code 0/);

  const command = `rm ${version}/a`;
  action = 'decline';
  await expect('run_shell', { command }, /the user said no/, true);
  action = 'accept';
  await expect('run_shell', { command }, /exit code 0/);
  assert.equal(questions.filter((question) => question.includes(`command: ${command}`)).length, 2);

  await link.terminateSession?.();
  await client.close();
}

await exercise('legacy', '2025-11-25');
await exercise({ pin: '2026-07-28' }, '2026-07-28');
