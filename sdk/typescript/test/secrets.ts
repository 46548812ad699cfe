import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NotFoundError, ValidationError } from '@agent-spaces/sdk';
import { client } from './harness.js';

test('a secret is stored, granted and deleted', async () => {
  const options = { value: 'hunter2', hosts: ['example.test'], header: 'X-Token: {}' };
  const secret = await client.secrets.set('github', { ...options, signal: new AbortController().signal });
  assert.deepEqual([secret.hosts, secret.header], [options.hosts, options.header]);
  assert.deepEqual(await client.secrets.list(), [secret]);
  {
    await using space = await client.spaces.create({ secrets: { GH_TOKEN: 'github' } });
    assert.match((await space.exec('echo $GH_TOKEN')).stdout, /^spaces_secret_/);
  }
  await assert.rejects(client.secrets.set('github', { ...options, hosts: ['*'] }), ValidationError);
  await client.secrets.delete('github');
  await assert.rejects(client.secrets.delete('github'), NotFoundError);
});
