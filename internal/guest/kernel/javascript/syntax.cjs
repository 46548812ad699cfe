/** Makes the error for a cell that does not parse. Lines count from 1, and columns from 0. */
function syntaxError(message, name, code, line, column) {
  const error = new SyntaxError(message);
  const text = code.split('\n')[line - 1] ?? '';
  const from = Math.max(0, column - 80);
  const excerpt = `${text.slice(from, column + 40)}\n${' '.repeat(column - from)}^`;
  error.stack = `SyntaxError: ${message}\n    at ${name}:${line}:${column + 1}\n${excerpt}`;
  return error;
}

module.exports = { syntaxError };
