// A thread that ends a busy loop which SIGINT cannot reach: one in a callback, or after an await.
// The guest connects to its socket with each interrupt.

const net = require('node:net');
const { parentPort, workerData: beats } = require('node:worker_threads');

/** How long the main thread has to show that its event loop turns. */
const TIMEOUT_MS = 500;

function check(socket) {
  socket.destroy();
  const before = Atomics.load(beats, 0);
  parentPort.postMessage(null);
  if (Atomics.wait(beats, 0, before, TIMEOUT_MS) !== 'timed-out') return;
  const session = new (require('node:inspector').Session)();
  session.connectToMainThread();
  session.post('Runtime.terminateExecution', () => session.disconnect());
}

net.createServer(check).listen(`${__dirname}/watchdog`);
