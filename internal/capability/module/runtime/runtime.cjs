// Carries a call to the space's guest: one connection, and a line of JSON each way.
'use strict';
const net = require('node:net');

// Calls beyond this wait their turn, so that a Promise.all over thousands does not run out of descriptors.
const MAX_CONNECTIONS = 16;

class CapabilityError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}
CapabilityError.prototype.name = 'CapabilityError';

let connections = 0;
const waiting = [];

async function inTurn(work) {
  if (connections < MAX_CONNECTIONS) connections++;
  else await new Promise((resolve) => waiting.push(resolve));
  try {
    return await work();
  } finally {
    if (waiting.length > 0) waiting.shift()();
    else connections--;
  }
}

function exchange(request) {
  return new Promise((resolve, reject) => {
    const path = process.env.AGENT_SPACES_CAPABILITY_SOCKET;
    if (!path) throw new Error('AGENT_SPACES_CAPABILITY_SOCKET is not set');
    const chunks = [];
    const socket = net.connect({ path }, () => socket.write(request));
    socket.on('data', (chunk) => {
      chunks.push(chunk);
      if (!chunk.includes('\n')) return;
      resolve(Buffer.concat(chunks).toString());
      socket.destroy();
    });
    socket.on('error', reject);
    socket.on('close', () => reject(new Error('the connection closed before the answer')));
  });
}

function encode(capability, tool, args) {
  let field = 'the arguments';
  try {
    if (typeof args !== 'object' || Array.isArray(args)) throw new Error('pass one object');
    return JSON.stringify({ capability, tool, arguments: args }, function (key, value) {
      if (this === args) field = key;
      // JSON.stringify would send null in its place.
      if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`it holds ${value}`);
      return value;
    });
  } catch (error) {
    throw new CapabilityError(
      'VALIDATION_ERROR',
      `${capability}.${tool}: cannot send ${field} as JSON: ${error.message}`,
    );
  }
}

async function send(capability, tool, args, only = []) {
  const request = `${encode(capability, tool, args ?? {})}\n`;
  const stray = Object.keys(args ?? {}).find((name) => args[name] !== undefined && !only.includes(name));
  if (only.length > 0 && stray !== undefined) {
    const message = `${capability}.${tool} has no argument '${stray}'; it takes ${only.join(', ')}`;
    throw new CapabilityError('VALIDATION_ERROR', message);
  }
  let reply;
  try {
    reply = JSON.parse(await inTurn(() => exchange(request)));
  } catch (error) {
    throw new CapabilityError('UNAVAILABLE', `${capability}.${tool}: ${error.message}`);
  }
  if (reply.error) throw new CapabilityError(reply.error.code, reply.error.message);
  return reply.result ?? null;
}

// A tool is its method's name, its own, the only arguments that it takes (or none, for any), and its help.
function define(capability, tools) {
  const methods = { call: (tool, args) => send(capability, tool, args) };
  for (const [name, tool, only, help] of tools) {
    methods[name] = Object.defineProperties((args) => send(capability, tool, args, only), {
      name: { value: name },
      toString: { value: () => help },
    });
  }
  if (tools.length > 0) return methods;
  // Its server is down or still starting, which the host's answer to a call will say.
  const isTool = (name) => typeof name === 'string' && !(name in methods) && name !== 'then' && name !== 'toJSON';
  return new Proxy(methods, {
    get: (_, name) => (isTool(name) ? (args) => send(capability, name, args) : methods[name]),
  });
}

module.exports = { CapabilityError, define };
