// Prints one of the files in src/generated. `make generate` runs it.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const [file, toolsDir] = process.argv.slice(2);
const read = (name) => JSON.parse(readFileSync(new URL(`../../${name}`, import.meta.url), 'utf8'));
const header = (name) => `// Generated from sdk/${name} by \`make generate\`. Do not edit.\n`;

if (file === 'wire') {
  const library = createRequire(join(toolsDir, 'package.json'))('openapi-typescript');
  const document = { ...read('openapi.json'), paths: {} };
  const types = await library.default(document, { defaultNonNullable: false, emptyObjectsUnknown: true, silent: true });
  console.log(header('openapi.json'));
  console.log(library.astToString(types.filter((node) => node.name?.escapedText === 'components')));
  for (const name of Object.keys(document.components.schemas)) {
    console.log(`export type ${name} = components["schemas"]["${name}"];`);
  }
} else {
  console.log(header('tools.json'));
  console.log(`export const definitions = ${JSON.stringify(read('tools.json'), null, 2)} as const;`);
}
