// Calls the generated modules. The server echoes each call, but for the tools that it plays.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { class_ } from '@capabilities/class';
import { CapabilityError, crm } from '@capabilities/crm';
import { empty } from '@capabilities/empty';
import { myCrm } from '@capabilities/my-crm';
import { odd } from '@capabilities/odd';

const fails = (code, text, call) =>
  assert.rejects(
    call,
    (error) => error instanceof CapabilityError && error.code === code && error.message.includes(text),
  );

const sent = { capability: 'crm', tool: 'find-lead', arguments: { email: 'é\n\u2028' } };
assert.deepEqual(await crm.findLead({ email: 'é\n\u2028', limit: undefined }), sent);
assert.deepEqual(await crm.call('find-lead', { email: 'é\n\u2028' }), sent);
assert.deepEqual((await crm.findLead({ limit: null })).arguments, { limit: null });
assert.deepEqual(await crm.call('unlisted'), { capability: 'crm', tool: 'unlisted', arguments: {} });
assert.match(String(crm.findLead), /email: string.*Their address/s);
assert.equal(createRequire(import.meta.url)('@capabilities/crm').crm, crm);
assert.equal((await class_.ping()).capability, 'class');
assert.equal((await myCrm.ping()).capability, 'my-crm');
assert.equal((await (await import('@capabilities/then')).then_.ping()).capability, 'then');

const expected = JSON.parse(readFileSync('odd.json', 'utf8'));
const tools = [];
for (const name of Object.keys(odd)) {
  if (name !== 'call') tools.push((await new Function('odd', `return odd.${name}()`)(odd)).tool);
}
assert.deepEqual(tools, expected.tools);
assert.equal(await odd, odd);
assert.equal(`${odd}${JSON.stringify(odd)}`, '[object Object]{}');
const every = Object.fromEntries(expected.arguments.map((name, i) => [name, i]));
assert.deepEqual(Object.entries((await odd.everyArgument(every)).arguments).sort(), Object.entries(every).sort());

await fails('NOT_FOUND', 'no such lead', () => odd.call('fail'));
await fails('UNAVAILABLE', 'closed', () => crm.call('hang-up'));
await fails('VALIDATION_ERROR', 'limit', () => crm.findLead({ email: '', limit: Number.NaN }));
await fails('VALIDATION_ERROR', 'ids', () => crm.list({ ids: [1n] }));
await fails('VALIDATION_ERROR', 'one object', () => crm.findLead('a@example.com'));
await fails('VALIDATION_ERROR', "'limt'; it takes email, limit", () => crm.findLead({ email: '', limt: 1 }));
assert.deepEqual((await crm.findLead({ limt: undefined })).arguments, {});
assert.deepEqual((await odd.open({ more: 1 })).arguments, { more: 1 });
await fails('NOT_FOUND', 'no such lead', empty.fail);
assert.equal(`${await empty}${JSON.stringify(empty)}`, '[object Object]{}');
assert.equal(await crm.call('nothing'), null);
assert.ok((await crm.list({ ids: 'é'.repeat(500_000) })).arguments.ids === 'é'.repeat(500_000));

const numbers = [...Array(400).keys()];
assert.deepEqual(await Promise.all(numbers.map(async (n) => (await crm.call('meet', { n })).arguments.n)), numbers);

delete process.env.AGENT_SPACES_CAPABILITY_SOCKET;
await fails('UNAVAILABLE', 'is not set', crm.ping);
console.log('done');
