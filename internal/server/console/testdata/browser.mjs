// One Chromium for all the tests, and the API as an agent uses it.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { after, test } from 'node:test';

export const { SPACES_TEST_TOOLS, CHROMIUM, SERVER_URL, SIGN_IN_LINK, API_KEY } = process.env;
const { chromium } = createRequire(`${SPACES_TEST_TOOLS}/`)('playwright-core');

// No name resolves but those of previews.
const browser = await chromium.launch({
  executablePath: CHROMIUM,
  args: [
    '--no-proxy-server',
    '--disable-gpu',
    '--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  ],
});
after(() => browser.close());
const context = await browser.newContext({ viewport: { width: 920, height: 600 }, reducedMotion: 'reduce' });
context.setDefaultTimeout(90_000);
export const page = await context.newPage();

/** What must never happen, whatever a test does. */
const mishaps = [];
page.on('pageerror', (error) => mishaps.push(error.stack));
page.on('dialog', (dialog) => {
  mishaps.push(`a script opened ${dialog.type()}`);
  dialog.dismiss();
});
page.on('console', (message) => {
  const refusedToUs =
    /Content Security Policy|Trusted/.test(message.text()) && !message.location().url.includes('/frame.');
  if (refusedToUs) mishaps.push(message.text());
});
page.on('response', (response) => {
  if (!response.url().startsWith(SERVER_URL) || response.status() === 500)
    mishaps.push(`${response.url()} gave ${response.status()}`);
});

let broken = false;

/** A test that builds on the earlier ones. After one has failed, the rest would only wait out their time. */
export function step(name, body) {
  test(name, async (t) => {
    if (broken) return t.skip();
    broken = true;
    await body();
    assert.deepEqual(mishaps, []);
    assert.equal(await page.locator('img[src="x"]').count(), 0);
    broken = false;
  });
}

export async function api(method, path, body) {
  const headers = { Authorization: `Bearer ${API_KEY}` };
  const answer = await (await fetch(`${SERVER_URL}/v1${path}`, { method, headers, body: JSON.stringify(body) })).json();
  assert.equal(answer.error, undefined);
  return answer.data;
}

export const shell = (command) => ({ type: 'shell', command });
export const run = (space, ...operations) => api('POST', `/spaces/${space.id}/runs`, { operations });

export const visit = (path) => page.goto(`${SERVER_URL}/#${path}`);
export const button = (name, within = page) => within.getByRole('button', { name, exact: true });
export const link = (name) => page.getByRole('link', { name, exact: true });
export const see = (text, within = page) =>
  within.getByText(text, { exact: true }).filter({ visible: true }).first().waitFor();
export const card = ({ id }) => page.getByRole('article', { name: `Run ${id}` });

/** Spares a test the wait for the next poll, as coming back to the tab does. */
export const poll = () => page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));
