// Runs JavaScript and TypeScript cells on Node or Bun, and answers in Jupyter's messages.
//
// node.cjs or bun.cjs turns a cell into the names that it declares, and into steps: bodies of async functions,
// in which each declaration has become an assignment. The names are global, so they last and can be declared again.

const Module = require('node:module');
const net = require('node:net');
const { pathToFileURL } = require('node:url');
const util = require('node:util');
const vm = require('node:vm');
const { Connection } = require('./connection.cjs');
const runtime = require(process.versions.bun ? './bun.cjs' : './node.cjs');

const typescript = process.argv[2] === 'typescript';
const exit = process.exit.bind(process);
const dirname = process.cwd();
const filename = `${dirname}/[cell]`;

// The runtime and its libraries need their globals, so a cell's `const URL` goes into a scope that only cells see.
const builtins = new Set(Object.getOwnPropertyNames(globalThis));
const shadows = Object.create(null);

// An import() resolves from the file that it is in, so this one is compiled as if it were in the workdir.
const loader = new Module(filename);
loader._compile('module.exports = (specifier, options) => import(specifier, options)', filename);
const load = loader.exports;

// Only a script can be run with breakOnSigint.
const caller = vm.createContext({});
const call = new vm.Script('step()', { filename: __filename });

let connection;
let cells = 0;
/** The cell that runs, if any. */
let current;
/** The last exceptions that nothing caught between cells, when what is printed is dropped. */
let unreported = [];

/** What a cell's compiled code reaches as $cell. */
class Cell {
  name = `<cell ${++cells}>`;
  shadows = shadows;
  meta = { url: pathToFileURL(filename).href, dirname, dir: dirname, filename, main: true, env: process.env };
  load = load;

  /** Loads the module of an import statement. In TypeScript, a name that it lacks may be a type. */
  async link(names, specifier, options) {
    const namespace = await load(specifier, options);
    const missing = typescript ? undefined : names.find((name) => !(name in namespace));
    if (missing) throw new SyntaxError(`the module '${specifier}' has no export named '${missing}'`);
    return namespace;
  }

  /** Follows an await, since a cell that was interrupted must not go on during a later one. */
  resume(value) {
    if (current !== this) throw new Stop('Interrupted', 'the cell has ended');
    return value;
  }
}

/** Unwinds a cell that has already been answered. */
class Stop extends Error {
  constructor(name, message) {
    super(message);
    Object.defineProperty(this, 'name', { value: name });
  }
}

function declare(name) {
  const scope = builtins.has(name) ? shadows : globalThis;
  if (!Object.hasOwn(scope, name)) scope[name] = undefined;
}

function runStep(cell, body) {
  // `with` makes every global slow to reach, so only the cells that need it have it.
  const scope = Object.keys(shadows).some((name) => body.includes(name)) ? 'with ($cell.shadows)' : '';
  const head = `(function ($cell) { ${scope} return async () => {`;
  caller.step = vm.runInThisContext(`${head}${body}\n} })`, {
    filename: cell.name,
    columnOffset: -head.length,
    importModuleDynamically: (specifier, _script, attributes) => load(specifier, { with: { ...attributes } }),
  })(cell);
  return call.runInContext(caller, { breakOnSigint: true, displayErrors: false });
}

async function execute(code) {
  const cell = new Cell();
  current = cell;
  for (const text of unreported.splice(0)) process.stderr.write(text);
  let reply = { status: 'ok' };
  try {
    const { names, steps } = await runtime.compile(code, typescript, cell.name);
    names.forEach(declare);
    let last;
    for (const step of steps.filter((body) => /[^\s;]/.test(body))) last = cell.resume(await runStep(cell, step));
    const value = util.types.isPromise(last?.value) ? await last.value : last?.value;
    await new Promise(setImmediate); // for the runtime to report the promises that were rejected
    if (value !== undefined) connection.send('execute_result', { data: bundle(cell.resume(value)) });
  } catch (error) {
    reply = describe(error?.code === 'ERR_SCRIPT_EXECUTION_INTERRUPTED' ? interruption() : error);
  }
  if (current === cell) answer(reply);
}

function answer(reply) {
  connection.send('execute_reply', reply);
  connection.send('status', { execution_state: 'idle' });
  current = undefined;
}

function interruption() {
  return new Stop('Interrupted', 'the cell was interrupted');
}

/** Gives a value's forms by MIME type. Libraries offer theirs as they do to Deno's kernel. */
function bundle(value) {
  const forms = value?.[Symbol.for('Jupyter.display')]?.();
  return { 'text/plain': util.inspect(value, { depth: 4 }), ...forms };
}

function isOurs(frame) {
  return (
    frame.includes(__dirname) ||
    frame.endsWith('...') ||
    /[( ](node:(internal\/|vm:|events:)|internal:|(native|unknown)(:|\)|$))/.test(frame)
  );
}

function describe(error) {
  const isError = error instanceof Error || util.types.isNativeError(error);
  const text = util.inspect(error);
  const frames = /\n +(at|\.\.\. \d+ lines matching) .*?(?=( \{|,)?$)/gm;
  return {
    status: 'error',
    ename: isError ? String(error.name) : 'Error',
    evalue: isError ? String(error.message) : typeof error === 'string' ? error : text,
    traceback: [text.replace(frames, (frame) => (isOurs(frame) ? '' : runtime.locate(frame)))],
  };
}

function reportUncaught(error) {
  if (error instanceof Stop) return;
  const text = `Uncaught ${describe(error).traceback[0]}\n`;
  if (current) process.stderr.write(text);
  else unreported = [...unreported.slice(-9), text];
}

/** A pipeline ends its last stream, but later cells still need this one. */
function keepOpen(stream) {
  stream.end = (...rest) => {
    const done = typeof rest.at(-1) === 'function' ? rest.pop() : undefined;
    if (rest[0]) stream.write(...rest);
    process.nextTick(() => {
      done?.();
      stream.emit('finish');
      stream.emit('close');
    });
    return stream;
  };
}

function install() {
  [process.stdout, process.stderr].forEach(keepOpen);
  const main = new Module(filename);
  Object.assign(globalThis, {
    module: main,
    // Bun compiles `require.main === module` to a comparison with require.module.
    require: Object.defineProperties(Module.createRequire(filename), {
      main: { value: main },
      module: { value: main },
    }),
    __dirname: dirname,
    display(...values) {
      for (const value of current ? values : []) connection.sendInOrder('display_data', { data: bundle(value) });
    },
  });
  process.argv.length = 1;
  process.execArgv.length = 0; // which children would inherit
  process.exit = (code) => {
    const stop = new Stop('ProcessExit', String(code ?? process.exitCode ?? 0));
    if (current) answer(describe(stop));
    throw stop;
  };
  process.on('SIGINT', () => current && answer(describe(interruption())));
  process.on('uncaughtException', reportUncaught);
  process.on('unhandledRejection', reportUncaught);
}

try {
  runtime.prepare(typescript);
} catch (error) {
  console.error(error.message);
  exit(1);
}
install();
const server = net.createServer((socket) => {
  server.close();
  socket.on('close', () => exit(0));
  connection = new Connection(socket, execute);
});
server.listen(`${__dirname}/runner`);
