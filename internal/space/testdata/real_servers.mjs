// Calls the two reference MCP servers. The argument is the directory that one of them serves.
import { everything } from '@capabilities/everything';
import { files } from '@capabilities/files';

const path = `${process.argv[2]}/${process.versions.bun ? 'bun' : 'node'}.txt`;
const shown = (holds) => (holds ? 'True' : 'False');
console.log(await everything.getSum({ a: 2, b: 3 }));
const weather = await everything.getStructuredContent({ location: 'Chicago' });
console.log(`['${Object.keys(weather).sort().join("', '")}']`);
await files.writeFile({ path, content: 'é'.repeat(200_000) });
console.log(`${(await files.readTextFile({ path })).content.length}`);
const echoes = await Promise.all(Array.from({ length: 100 }, (_, n) => everything.echo({ message: `${n}` })));
console.log(shown(echoes.every((echo, n) => echo === `Echo: ${n}`)));
for (const call of [
  () => everything.getSum({ a: 'two', b: 3 }),
  () => files.readTextFile({ path: `${path}.missing` }),
]) {
  await call().catch((error) => console.log(error.code, shown(/a: |ENOENT/.test(error.message))));
}
