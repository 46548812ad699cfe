// Compiles cells with Bun's transpiler. In replMode that gives `var` lines for the names, and then one call of an
// arrow function, which returns the last value.

const { Console } = require('node:console');
const fs = require('node:fs');
const vm = require('node:vm');
const { blocking } = require('./connection.cjs');
const { syntaxError } = require('./syntax.cjs');

let transpiler;
let plainTranspiler;
/** The lines of each cell's compiled code, by the cell's name. */
const compiled = new Map();

function prepare(typescript) {
  const options = {
    loader: typescript ? 'ts' : 'js',
    target: 'node',
    deadCodeElimination: false,
    trimUnusedImports: false,
    // Bun would put constants in place of these.
    define: {
      'import.meta': '$cell.meta',
      'import.meta.main': 'true',
      __dirname: '$cell.meta.dirname',
      'process.env.NODE_ENV': 'process.env.NODE_ENV',
    },
  };
  transpiler = new Bun.Transpiler({ ...options, replMode: true });
  plainTranspiler = new Bun.Transpiler(options);
  if (!transpiler.transformSync('import a from "b"').includes('await import')) {
    throw new Error(`Bun ${Bun.version} is too old to run cells; install 1.3.14 or later`);
  }
  [process.stdout, process.stderr].forEach(writeAtOnce);
  // Up to Bun 1.4, its own console drops what a full pipe does not take.
  Object.assign(console, new Console(process.stdout, process.stderr));
}

/** Bun queues what a full pipe does not take, and a child's output or the cell's end would overtake that. */
function writeAtOnce(stream) {
  stream.write = (chunk, ...rest) => {
    let bytes = Buffer.from(chunk, typeof rest[0] === 'string' ? rest[0] : undefined);
    while (bytes.length > 0) bytes = bytes.subarray(blocking(() => fs.writeSync(stream.fd, bytes)));
    if (typeof rest.at(-1) === 'function') process.nextTick(rest.at(-1));
    return true;
  };
}

function transpile(source, name) {
  try {
    return transpiler.transformSync(source);
  } catch (failure) {
    const { message, position } = failure.errors?.[0] ?? failure;
    throw position ? syntaxError(message, name, source, position.line, Math.max(0, position.column - 1)) : failure;
  }
}

/** Returns a cell's statements in Bun's own layout, where those of the top level are not indented. */
function normalize(source) {
  try {
    const code = plainTranspiler.transformSync(`${source}\n;$cell();`);
    return code.slice(0, code.lastIndexOf('$cell();')); // Bun may move `var` lines to the end
  } catch {
    return ''; // an object, which only replMode takes
  }
}

function endsInDeclaration(normal) {
  const last = normal.match(/^[^\s})\]`].*/gm)?.at(-1) ?? '';
  return /^(var|let|const|class|import|export) /.test(last) || normal.endsWith(' ||= {});\n'); // an enum
}

/** Returns the names in the lines that match, which are such as `var a, b;`. */
function namesIn(code, lines) {
  return [...code.matchAll(lines)].flatMap(([, list]) => list.split(', '));
}

/** The first step has the functions, and the imports at the top. The second has the rest. */
async function compile(source, _typescript, name) {
  const code = transpile(source, name);
  const parts = code.match(/^(.*?)^\((?:async )?\(\) => \{\n( {2}"use strict";)?(.*)\}\)\(\);\n$/ms);
  if (!parts) return { names: [], steps: [code] }; // it has only types or comments
  const [, head, strict = '', statements] = parts;
  const functions = [];
  let body = statements.replace(/^ {2}export \{[^}]*\};\n/gm, '');
  body = body.replace(/^ {2}this\.(\S+) = \1;\n {2}(?:export )?/gm, (_, each) => {
    functions.push(each);
    return '  ';
  });

  // A function's neighbours must call it by its global name, or they would miss a later cell's version.
  let first = '';
  const hoisted = vm.runInThisContext(`(async () => { return [${functions}];\n${body} })()`, { filename: name });
  for (const each of await hoisted) {
    first += `${each.name} = ${each};\n`;
    body = body.replace(String(each), '');
  }
  // With these out of the way, SIGINT can end a loop that follows them.
  const [imports] = body.match(/^(?: {2}(?:(?:\S+ = \(?)?await import\(".*|\S+ = import_\w+\.\S+);\n)*/);
  first += imports;
  body = body.slice(imports.length);

  // replMode leaves the old value in a `let` that has none, and takes a last declaration's value for the cell's.
  const normal = normalize(source);
  for (const each of namesIn(normal, /^let ([\w$, ]+);$/gm)) first += `${each} = undefined;`;
  const result = /^( {2}return \{\n {4}__proto__: null,\n {4})value: (?!["'`])/m;
  if (endsInDeclaration(normal)) body = body.replace(result, '$1_: ');

  compiled.set(name, (first + body).split('\n'));
  const blankLines = first.replace(/[^\n]/g, ''); // so that the steps share one count of lines
  return { names: namesIn(head, /^var (.*);$/gm), steps: [strict + first, strict + blankLines + body] };
}

/** The transpiler moves lines and gives no source map, so a cell's frame shows its code in place of its position. */
function locate(frame) {
  return frame.replace(/(<cell \d+>):(\d+)(?::\d+)?(\)?)$/, (position, name, line, end) => {
    const code = compiled.get(name)?.[line - 1];
    if (code === undefined) return position; // of a syntax error
    return `${name}${end}: ${code.replace(/^\s*(value: |_: )?/, '').slice(0, 120)}`;
  });
}

module.exports = { prepare, compile, locate };
