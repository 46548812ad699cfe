import { messageOf } from '../errors.js';
import { type CodeResult, type ExecResult, outcome } from '../outcome.js';
import type { RunOptions } from '../run.js';
import type { Space } from '../space.js';
import { type Arguments, parseCall, type ToolName } from './arguments.js';
import { startInBackground } from './background.js';
import { clip, imageIn, joinLines, type ToolImage, type ToolResult, toImage } from './result.js';

export interface ToolOptions extends RunOptions {
  /** The most characters in a result's text; 32,768 by default. */
  maxText?: number | undefined;
}

const maxImages = 16;

/**
 * Carries out a model's call of a ready-made tool, whose `input` is an object or its JSON. Every failure is a
 * result, and only an abort throws. Without `onApproval`, what needs approval is denied.
 */
export async function runTool(space: Space, name: string, input: unknown, options: ToolOptions = {}): Promise<ToolResult> {
  const { maxText = 32 << 10, onApproval = () => false, ...rest } = options;
  let result: ToolResult;
  try {
    const [tool, given] = parseCall(name, input);
    result = await handlers[tool](space, given, { ...rest, onApproval });
  } catch (error) {
    options.signal?.throwIfAborted();
    // An operation's field has the name of the tool's argument.
    result = { text: `Error: ${messageOf(error).replace(/^operations\[0\](\.|: )/, '')}`, isError: true, images: [] };
  }
  return { ...result, text: clip(result.text, maxText) };
}

const handlers: Record<ToolName, (space: Space, given: Arguments, options: RunOptions) => Promise<ToolResult>> = {
  async run_shell(space, { command, timeout, background }, options) {
    if (background) return startInBackground(space, command, timeout || 5, options);
    const limit = timeout ? { timeout: Math.min(Math.ceil(timeout * 1000), space.maxTimeout ?? Number.MAX_SAFE_INTEGER) } : {};
    const event = await space.exec(command, { ...options, ...limit });
    const timedOut = '[timed out and was killed; give a longer timeout, or set background if it is a server]';
    return report(event, [event.diskFull && '[the disk is full]', event.timedOut ? timedOut : `[exit code ${event.exitCode}]`]);
  },

  async execute_python(space, { code }, options) {
    const event = await space.runCode(code, options);
    const images: ToolImage[] = [];
    const shown = event.results.map((forms) => {
      const image = images.length < maxImages && imageIn(forms);
      if (!image) return String(forms['text/plain'] ?? '');
      images.push(image);
      return '[an image]';
    });
    const { name, value, traceback } = event.exception ?? { name: '', value: '', traceback: '' };
    const more = [
      ...shown,
      traceback,
      !traceback.includes(name) && `${name}: ${value}`,
      event.kernelRestarted && '[the kernel restarted, so earlier variables and imports are gone]',
      event.timedOut && '[timed out and was interrupted; give a server or a long job to run_shell]',
    ];
    return { ...report(event, more), images };
  },

  async write_file(space, { path, content }, options) {
    const run = await space.run({ operations: [{ type: 'createFile', path, content, overwrite: true }] }, options);
    return { text: `Wrote ${outcome(run, 'createFile').bytesWritten} bytes to ${path}.`, isError: false, images: [] };
  },

  async read_file(space, { path }, options) {
    const encoding = /\.(png|jpe?g|gif|webp)$/i.test(path) ? 'base64' : 'utf-8';
    const run = await space.run({ operations: [{ type: 'readFile', path, encoding }] }, options);
    // The server's advice is an argument that this tool lacks.
    if (run.events.some(({ error }) => error?.includes('not UTF-8 text'))) {
      throw new Error(`${path} is not UTF-8 text; read it with execute_python`);
    }
    const { content } = outcome(run, 'readFile');
    if (encoding === 'utf-8') return { text: content || '[the file is empty]', isError: false, images: [] };
    const image = toImage(content);
    if (!image) throw new Error(`${path} is too large, or not the image that its name suggests; read it with execute_python`);
    return { text: '[an image]', isError: false, images: [image] };
  },

  async edit_file(space, { path, old_text: oldContent, new_text: newContent, replace_all: replaceAll = false }, options) {
    try {
      const edits = [{ oldContent, newContent, replaceAll }];
      outcome(await space.run({ operations: [{ type: 'editFile', path, edits }] }, options), 'editFile');
    } catch (error) {
      const message = messageOf(error)
        .replace(/edits\[0\](: |\.)oldContent/, 'old_text')
        .replace('set replaceAll', 'set replace_all')
        .replace('createFile with overwrite', 'write_file');
      throw new Error(message);
    }
    return { text: `Edited ${path}.`, isError: false, images: [] };
  },

  async list_files(space, { path, recursive = false }, { signal }) {
    const lines = (await space.files.list(path, { recursive, signal })).map((entry) => {
      const ending = { file: ` (${entry.size} bytes)`, directory: '/', symlink: ' (a link)' }[entry.type];
      return (/\p{Cc}/u.test(entry.path) ? JSON.stringify(entry.path) : entry.path) + ending; // a name may hold a line break
    });
    return { text: lines.join('\n') || '[the directory is empty]', isError: false, images: [] };
  },
};

function report(event: ExecResult | CodeResult, more: (string | false)[]): ToolResult {
  const text = joinLines(
    event.stdout,
    event.stderr && `[stderr]\n${event.stderr}`,
    ...more,
    event.outOfMemory && '[ran out of memory]',
    event.truncated && '[some output was too large to keep]',
    event.blockedHosts && `[the network refused: ${event.blockedHosts.join(', ')}]`,
  );
  return { text: text || '[no output]', isError: !event.success, images: [] };
}
