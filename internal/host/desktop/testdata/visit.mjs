// A person and a program use a desktop from outside its space. The first step that fails ends it.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { setTimeout as pause } from 'node:timers/promises';

const { SPACES_TEST_TOOLS, CHROMIUM, SPACE_URL, API_KEY, LINKS, ALLOWED_URL, BLOCKED_URL } = process.env;
const { chromium } = createRequire(`${SPACES_TEST_TOOLS}/`)('playwright-core');
const { vncUrl, editorUrl, cdpUrl } = JSON.parse(LINKS);
const patience = 180_000;
const [magenta, green] = ['255,0,255', '0,255,0'];

// No name resolves but those of previews.
const outside = await chromium.launch({
  executablePath: CHROMIUM,
  args: ['--no-proxy-server', '--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND'],
});

async function step(name, work) {
  console.log(name);
  await work();
}

async function perform(operation) {
  const headers = { Authorization: `Bearer ${API_KEY}` };
  const response = await fetch(`${SPACE_URL}/runs`, {
    method: 'POST',
    headers,
    body: JSON.stringify({ operations: [operation] }),
  });
  const answer = await response.json();
  assert.ok(answer.data?.events[0].success, JSON.stringify(answer));
  return answer.data.events[0];
}

async function eventually(attempt) {
  for (const deadline = Date.now() + patience; ; await pause(200)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

async function visit(url, width, height) {
  const page = await outside.newPage({ viewport: { width, height } });
  page.setDefaultTimeout(patience);
  await page.goto(url);
  return page;
}

/** Connects to the space's browser, and shows the space's own page in its first tab. */
async function drive() {
  const browser = await chromium.connectOverCDP(cdpUrl, { timeout: patience });
  const [tab] = browser.contexts()[0].pages();
  tab.setDefaultTimeout(patience);
  await tab.goto('http://localhost:8000/page.html');
  return tab;
}

/** Waits until the display has the page's colours in its text box and its lower corners. */
function showsThePage(viewer) {
  const colours = (canvas) =>
    [
      [canvas.width / 3, canvas.height / 2],
      [8, canvas.height - 8],
      [canvas.width - 8, canvas.height - 8],
    ].map(([x, y]) => {
      const pixel = canvas.getContext('2d').getImageData(x, y, 1, 1).data;
      return [...pixel.slice(0, 3)].map((level) => (level > 240 ? 255 : level < 15 ? 0 : level)).join(); // the stream is JPEG
    });
  return eventually(async () =>
    assert.deepEqual(await viewer.locator('#noVNC_container canvas').evaluate(colours), [green, magenta, magenta]),
  );
}

let tab;
let viewer;

await step('a program drives the browser', async () => {
  tab = await drive();
  assert.equal(await tab.title(), 'Served in the space');
});

await step('a person sees it, scaled to fit, and takes over', async () => {
  viewer = await visit(vncUrl, 640, 400);
  await showsThePage(viewer);
  const canvas = viewer.locator('#noVNC_container canvas');
  assert.equal(Math.round((await canvas.boundingBox()).width), 640);
  await canvas.click();
  await tab.locator('textarea:focus').waitFor();
  await viewer.keyboard.type('by hand');
  await eventually(async () => assert.equal(await tab.getByLabel('Note').inputValue(), 'by hand'));
});

await step('the editor opens and saves a file that an operation wrote', async () => {
  await perform({ type: 'createFile', path: 'note.txt', content: 'from an operation' });
  const editor = await visit(editorUrl, 1000, 600);
  await editor.getByRole('treeitem', { name: 'note.txt' }).click();
  await editor.locator('.view-lines').getByText('from an operation').click();
  await editor.keyboard.press('End');
  await editor.keyboard.type('!');
  await editor.keyboard.press('Control+s');
  await eventually(async () =>
    assert.equal((await perform({ type: 'readFile', path: 'note.txt' })).content, 'from an operation!'),
  );
  await editor.close();
});

await step('a page in the browser cannot reach the services beside it', async () => {
  const opens = (url) =>
    new Promise((resolve) =>
      Object.assign(new WebSocket(url), { onopen: () => resolve(true), onerror: () => resolve(false) }),
    );
  const { stdout } = await perform({ type: 'shell', command: 'curl -s localhost:61222/json/version' });
  for (const url of [
    'ws://localhost:61900/websockify',
    'ws://localhost:61800/',
    JSON.parse(stdout).webSocketDebuggerUrl,
  ]) {
    assert.equal(await tab.evaluate(opens, url), false, url);
  }
});

await step('the browser obeys the network policy', async () => {
  assert.equal(await (await tab.goto(ALLOWED_URL)).text(), 'from outside');
  assert.match(await (await tab.goto(BLOCKED_URL)).text(), /blocked\.test/);
});

await step('killed programs come back, at the same links', async () => {
  // The programs are the process groups that the desktop's scripts have started.
  const { stdout } = await perform({
    type: 'shell',
    command: `[ "$(hostname) $HOME" = 'space /home/agent' ] || exit
      ps -eo pid=,pgid=,ppid= | while read -r pid group parent; do
        [ "$pid" = "$group" ] && grep -qs 'DESKTOP_SCRIP[T]' "/proc/$parent/cmdline" && echo "$pid"
      done; true`,
  });
  const programs = stdout.trim().split('\n');
  assert.equal(programs.length, 5);
  const closed = tab.waitForEvent('close');
  await perform({ type: 'shell', command: `kill -KILL ${programs.join(' ')}` });
  await closed;
  await eventually(drive);
  await showsThePage(viewer);
  await eventually(async () => assert.equal((await viewer.goto(new URL('/healthz', editorUrl).href)).status(), 200));
});

await outside.close();
process.exit(); // the connections to the space's browser are still open
