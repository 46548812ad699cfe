// Compiles cells with the parser that Node carries for its own REPL, which --expose-internals lets it load.
// V8's replMode would not do: it has no import statements, and refuses a `let` for a name that was a `const`.
// Every edit keeps the lines where they were, so tracebacks need no source map.

const Module = require('node:module');
const { Worker } = require('node:worker_threads');
const acorn = require('internal/deps/acorn/acorn/dist/acorn');
const walk = require('internal/deps/acorn/acorn-walk/dist/walk');
const { syntaxError } = require('./syntax.cjs');

let watchdog;

function prepare(typescript) {
  if (typescript && !Module.stripTypeScriptTypes) {
    throw new Error(
      `TypeScript needs Bun, or Node 22.13 or later, and this is Node ${process.versions.node}; install one`,
    );
  }
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking(true);
  setTimeout(startWatchdog, 500);
}

/** The thread takes as long to start as Node itself, so a first cell that does not await goes ahead of it. */
function startWatchdog() {
  if (watchdog) return;
  const beats = new Int32Array(new SharedArrayBuffer(4));
  watchdog = new Worker(`${__dirname}/watchdog.cjs`, { workerData: beats, execArgv: [], env: {} });
  watchdog.on('message', () => {
    Atomics.add(beats, 0, 1);
    Atomics.notify(beats, 0);
  });
  watchdog.on('error', () => {}); // without it, a loop that follows an await costs the kernel
}

function stripTypes(code) {
  const { emitWarning } = process;
  process.emitWarning = () => {}; // that the function is experimental
  try {
    return Module.stripTypeScriptTypes(code);
  } catch (error) {
    try {
      return Module.stripTypeScriptTypes(code, { mode: 'transform' }); // for enums, though it moves lines
    } catch {
      throw error;
    }
  } finally {
    process.emitWarning = emitWarning;
  }
}

function parse(source, typescript, name) {
  const read = (text) => {
    const code = typescript ? stripTypes(text) : text;
    const options = { ecmaVersion: 'latest', allowAwaitOutsideFunction: true, allowImportExportEverywhere: true };
    return { code, tree: acorn.parse(code, options) };
  };
  if (/^\s*\{/.test(source) && source.trimEnd().endsWith('}')) {
    try {
      return read(`(${source})`);
    } catch {} // it is a block, and not an object
  }
  try {
    return read(source);
  } catch (error) {
    if (!error.loc) throw error;
    throw syntaxError(error.message.replace(/ \(\d+:\d+\)$/, ''), name, source, error.loc.line, error.loc.column);
  }
}

/** A cell's text, which is edited by the offsets that it had at first. Edit inner nodes before outer ones. */
class Text {
  #units;

  constructor(code) {
    this.#units = code.split('');
  }

  /** Keeps the range's lines, and its width if the text is no wider. */
  replace(start, end, text) {
    for (let at = start; at < end; at++) {
      if (this.#units[at] !== '\n') this.#units[at] = at - start < text.length ? '' : ' ';
    }
    this.#units[start] = text;
  }

  wrap({ start, end }, before, after) {
    this.#units[start] = before + this.#units[start];
    this.#units[end - 1] += after;
  }

  slice({ start, end }) {
    return this.#units.slice(start, end).join('');
  }
}

function namesIn(pattern) {
  if (!pattern) return []; // a hole in an array
  if (pattern.type === 'Identifier') return [pattern.name];
  return (pattern.elements ?? pattern.properties ?? [pattern.value ?? pattern.argument ?? pattern.left]).flatMap(
    namesIn,
  );
}

const isInFunction = (ancestors) => ancestors.some(({ type }) => type.includes('Function') || type === 'StaticBlock');

/** Turns `const a = 1, b` into `void(a = 1, b=undefined)`, and returns the names. */
function assignVariables(text, node, parent) {
  const { start, kind, declarations } = node;
  if (parent.left === node) {
    text.replace(start, start + kind.length, '');
  } else {
    for (const each of declarations) if (!each.init && kind === 'let') text.wrap(each, '', '=undefined');
    text.replace(start, start + kind.length, 'void(');
    const isEnded = parent.init === node || node.end > declarations.at(-1).end;
    text.wrap(declarations.at(-1), '', isEnded ? ')' : ');');
  }
  return declarations.flatMap(({ id }) => namesIn(id));
}

/** Turns an import statement into assignments, and returns the names. */
function assignImports(text, { start, end, specifiers, source, attributes = [] }) {
  const nameOf = (key) => key.name ?? key.value;
  const exported = ({ imported }) => (imported ? nameOf(imported) : 'default');
  const whole = specifiers.find(({ type }) => type === 'ImportNamespaceSpecifier');
  const parts = specifiers.filter((each) => each !== whole);
  const pattern = parts.map((each) => `${JSON.stringify(exported(each))}: ${each.local.name}`);
  const options = { with: Object.fromEntries(attributes.map(({ key, value }) => [nameOf(key), value.value])) };
  const link = `await $cell.link(...${JSON.stringify([parts.map(exported), source.value, options])})`;
  text.replace(start, end, `void({${pattern}} = ${whole ? `${whole.local.name} = ` : ''}$cell.resume(${link}));`);
  return specifiers.map(({ local }) => local.name);
}

/** The first step has what JavaScript hoists: imports and functions. The second has the rest. */
function compile(source, typescript, name) {
  const { code, tree } = parse(source, typescript, name);
  if (code.includes('await')) startWatchdog();
  const text = new Text(code);
  const names = [];
  if (code.startsWith('#!')) text.replace(0, 2, '//');
  walk.ancestor(tree, {
    ImportExpression: ({ start }) => text.replace(start, start + 'import'.length, '$cell.load'),
    MetaProperty: ({ start, end, meta }) => meta.name === 'import' && text.replace(start, end, '$cell.meta'),
    AwaitExpression: (node, _, ancestors) => isInFunction(ancestors) || text.wrap(node, '$cell.resume(', ')'),
    VariableDeclaration(node, _, ancestors) {
      const parent = ancestors.at(-2);
      const isAtTop = parent === tree || parent.type === 'ExportNamedDeclaration';
      const lasts = node.kind === 'var' ? !isInFunction(ancestors) : isAtTop && !node.kind.includes('using');
      if (lasts) names.push(...assignVariables(text, node, parent));
    },
  });

  const steps = ['', ''];
  let at = 0;
  for (const statement of tree.body) {
    const node = statement.declaration?.id || statement.declaration?.kind ? statement.declaration : statement;
    if (node !== statement) text.replace(statement.start, node.start, ''); // the word `export`
    if (node.type === 'ExportNamedDeclaration' && !node.source) {
      text.replace(node.start, node.end, ';');
    } else if (node.type === 'ImportDeclaration') {
      names.push(...assignImports(text, node));
    } else if (node.type === 'FunctionDeclaration' || node.type === 'ClassDeclaration') {
      names.push(node.id.name);
      text.wrap(node, `${node.id.name}=`, ';');
    } else if (node === tree.body.at(-1) && node.type === 'ExpressionStatement') {
      text.wrap({ start: node.start, end: node.end - Number(code[node.end - 1] === ';') }, 'return{value:(', ')}');
    }
    const edited = text.slice({ start: at, end: statement.end });
    const gap = `${edited.replace(/[^\n]/g, ' ').replace(/ $/, '')};`;
    const isHoisted = node.type === 'ImportDeclaration' || node.type === 'FunctionDeclaration';
    steps[0] += isHoisted || node.directive === 'use strict' ? edited : gap;
    steps[1] += isHoisted ? gap : edited;
    at = statement.end;
  }
  return { names, steps };
}

module.exports = { prepare, compile, locate: (frame) => frame };
