import { sleep } from '../retry.js';
import type { Space } from '../space.js';
import type { CallOptions } from '../transport.js';
import { joinLines, type ToolResult } from './result.js';

/** Starts a command, and watches it until it listens or exits, or for some seconds. */
export async function startInBackground(
  space: Space,
  command: string,
  seconds: number,
  { signal }: CallOptions,
): Promise<ToolResult> {
  const before = await listeningPorts(space, { signal });
  const process = await space.processes.start(command, { env: { PYTHONUNBUFFERED: '1' }, signal });
  const deadline = Date.now() + Math.min(seconds, 60) * 1000;
  for (let pause = 25; ; pause = Math.min(2 * pause, 400)) {
    await sleep(pause, signal);
    const ports = (before && (await listeningPorts(space, { signal }))?.filter((port) => !before.includes(port))) ?? [];
    const { status, exitCode } = await process.refresh({ signal });
    let state: string;
    if (ports.length > 0) state = `running in the background, and listening on port ${ports.join(', ')}`;
    else if (status === 'exited') state = `it has already ended, with exit code ${exitCode}`;
    else if (Date.now() < deadline) continue;
    else if (before) state = 'running in the background, and not listening on a port so far';
    else state = 'running in the background; its ports cannot be seen here';
    const { output } = await process.read({ signal });
    return { text: joinLines(output, `[${state}]`), isError: ports.length === 0 && Boolean(exitCode), images: [] };
  }
}

// A listener on any address, 127.0.0.1 or ::1, as little-endian words.
const listener = /^ *\d+: (?:0+|0100007F|0{24}01000000|0{16}FFFF00000100007F):([0-9A-F]{4}) \S+ 0A /gm;

/** Returns nothing where the policy does not allow a look. */
async function listeningPorts(space: Space, { signal }: CallOptions): Promise<number[] | undefined> {
  const table = await space.exec('cat /proc/net/tcp /proc/net/tcp6', { signal, onApproval: () => false }).catch(() => undefined);
  return table && [...new Set(Array.from(table.stdout.matchAll(listener), ([, port]) => Number(`0x${port}`)))];
}
