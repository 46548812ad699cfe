// Jupyter's messages in ZMTP frames, over the runner's one socket.

const fs = require('node:fs');

const MORE = 1;
const LONG = 2;
const neverSet = new Int32Array(new SharedArrayBuffer(4));

/** Repeats a read or write of a non-blocking descriptor until it does something. */
function blocking(transfer) {
  for (;;) {
    try {
      return transfer();
    } catch (error) {
      if (error.code !== 'EAGAIN' && error.code !== 'EINTR') throw error;
      Atomics.wait(neverSet, 0, 0, 0.2);
    }
  }
}

/** Returns the parts of the first message and what follows it, or nothing if it is incomplete. */
function split(bytes) {
  const parts = [];
  for (let at = 0; at + 2 <= bytes.length; ) {
    const flags = bytes[at];
    const start = at + (flags & LONG ? 9 : 2);
    if (start > bytes.length) return;
    at = start + (flags & LONG ? Number(bytes.readBigUInt64BE(at + 1)) : bytes[at + 1]);
    if (at > bytes.length) return;
    parts.push(bytes.subarray(start, at));
    if (!(flags & MORE)) return { parts, rest: bytes.subarray(at) };
  }
}

function frame(text, flags) {
  const body = Buffer.from(text);
  const head = Buffer.alloc(9, flags | LONG);
  head.writeBigUInt64BE(BigInt(body.length), 1);
  return [head, body];
}

/** Sends without the event loop, so that a message is out before the cell's next print. */
class Connection {
  #fd;
  #parent = '{}';
  // An interrupt may end a send halfway. The next one then begins with the rest.
  #unsent = Buffer.alloc(0);

  /** Calls execute with the code of each cell. */
  constructor(socket, execute) {
    this.#fd = socket._handle.fd;
    let received = Buffer.alloc(0);
    socket.on('data', (chunk) => {
      received = Buffer.concat([received, chunk]);
      for (let message = split(received); message; message = split(received)) {
        received = message.rest;
        const [, , header, , , content] = message.parts.map(String);
        if (JSON.parse(header).msg_type !== 'execute_request') continue;
        this.#parent = header;
        execute(JSON.parse(content).code);
      }
    });
  }

  send(type, content, metadata = {}) {
    const parts = ['<IDS|MSG>', '', JSON.stringify({ msg_type: type }), this.#parent, JSON.stringify(metadata)];
    const frames = [...parts.flatMap((part) => frame(part, MORE)), ...frame(JSON.stringify(content), 0)];
    this.#unsent = Buffer.concat([this.#unsent, ...frames]);
    while (this.#unsent.length > 0) {
      this.#unsent = this.#unsent.subarray(blocking(() => fs.writeSync(this.#fd, this.#unsent)));
    }
  }

  /** Returns once the guest has taken the message, and all that was printed before it. */
  sendInOrder(type, content) {
    this.send(type, content, { ack: true });
    blocking(() => fs.readSync(this.#fd, Buffer.alloc(4096))); // the answer is short, and is written whole
  }
}

module.exports = { Connection, blocking };
