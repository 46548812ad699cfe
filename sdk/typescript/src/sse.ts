export interface ServerEvent {
  /** Empty for a keep-alive. */
  name: string;
  data: string;
}

/** Reads server-sent events of any length, wherever the chunks cut them. One that lacks its end is dropped. */
export async function* serverEvents(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<ServerEvent> {
  let event = { name: '', data: '' };
  let unfinished = '';
  const decoder = new TextDecoder();
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? '';
    for (const line of lines) {
      if (line.startsWith('event:')) {
        event.name = line.slice('event:'.length).trim();
      } else if (line.startsWith('data:')) {
        event.data += `${line.slice('data:'.length)}\n`;
      } else if (line === '' || line === '\r') {
        yield event;
        event = { name: '', data: '' };
      }
    }
  }
}
