import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { ConflictError, defineTool, type Space, ValidationError } from '@agent-spaces/sdk';
import { client, eventually, relay, shell } from './harness.js';

const calling = (call: string) => `python3 -c 'from capabilities import shop; print(shop.${call})'`;
const ping = defineTool({ name: 'ping', handler: () => 'pong' });
const pings = async (space: Space) => (await space.exec(calling('ping()'))).stdout === 'pong\n';

test("code in a space calls this program's tools", async () => {
  const giveUp = new AbortController();
  let cancelled: Promise<unknown> | undefined;
  const tools = [
    defineTool({
      name: 'total',
      inputSchema: {
        type: 'object',
        properties: { prices: { type: 'array', items: { type: 'number' } }, unit: { enum: ['EUR', 'USD'] } },
        required: ['prices'],
      },
      handler: async ({ prices, unit = 'EUR' }, { spaceId }) => ({
        text: `${prices.reduce((a, b) => a + b)} ${unit satisfies 'EUR' | 'USD'} ${spaceId}`,
      }),
    }),
    defineTool({ name: 'refund', requireApproval: true, handler: () => 'refunded' }),
    defineTool({ name: 'broken', handler: () => Promise.reject(new Error('the till is shut')) }),
    defineTool({ name: 'odd', handler: () => 1n }),
    defineTool({
      name: 'slow',
      handler: (_, { signal }) => {
        cancelled = once(signal, 'abort');
        giveUp.abort();
        return cancelled;
      },
    }),
  ];
  await using _ = await client.capabilities.serve('shop', tools, { description: 'A shop' });
  assert.match((await client.capabilities.get('shop')).declarations.typescript, /total/);
  assert.ok((await client.capabilities.list()).some(({ description }) => description === 'A shop'));
  await using space = await client.spaces.create({ capabilities: ['shop'] });

  assert.equal((await space.exec(calling('total(prices=[1, 2])["text"]'))).stdout, `3 EUR ${space.id}\n`);
  assert.match((await space.exec(calling('broken()'))).stderr, /the till is shut/);
  assert.match((await space.exec(calling('odd()'))).stderr, /BigInt/);

  const run = await space.run(shell(calling('refund()')));
  assert.equal(run.pendingApproval?.operationType, 'capability');
  const told: string[] = [];
  await run.approve({ onEvent: (event) => told.push(event.type === 'shell' ? String(event.stdout) : event.type) });
  assert.deepEqual(told, ['refunded\n']);

  await assert.rejects(space.exec(calling('slow()'), { signal: giveUp.signal }), { name: 'AbortError' });
  assert.ok(await cancelled);
});

test('an offer outlasts a broken connection, and ends when it is replaced or withdrawn', async () => {
  using flaky = await relay();
  const first = await flaky.client.capabilities.serve('shop', [ping]);
  await using space = await client.spaces.create({ capabilities: ['shop'] });
  flaky.cut();
  await eventually(() => pings(space));

  const second = await client.capabilities.serve('shop', [ping]);
  assert.equal((await first.ended)?.code, 'REPLACED');
  assert.ok(await pings(space));
  await second.close();
  assert.equal(await second.ended, undefined);
  assert.ok(!(await pings(space)));
});

test('a bad offer is refused', async () => {
  await assert.rejects(client.capabilities.serve('no name', [ping]), ValidationError);
  await assert.rejects(client.capabilities.serve('http', [ping]), ConflictError);
  // @ts-expect-error: no handler
  assert.throws(() => defineTool({ name: 'idle' }), /needs a handler/);
});
