// A person uses the console while an agent uses the API. The steps share one page, and build on one another.
import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import {
  API_KEY,
  api,
  button,
  card,
  link,
  page,
  poll,
  run,
  SERVER_URL,
  SIGN_IN_LINK,
  see,
  shell,
  step,
  visit,
} from './browser.mjs';

const markup = '<img src=x onerror=alert(1)>';
const pixel = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
const command = page.getByRole('textbox', { name: 'Command' });
const dialog = page.getByRole('dialog');
const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);
const setHidden = (value) =>
  page.evaluate((value) => void Object.defineProperty(document, 'hidden', { value, configurable: true }), value);
let space;
let taskPath;

step('a sign-in link works once, and leaves the address', async () => {
  await page.goto(SIGN_IN_LINK);
  await see('No spaces yet');
  assert.doesNotMatch(page.url(), /code/);
  await Promise.all([page.waitForResponse((response) => response.status() === 401), page.goto(SIGN_IN_LINK)]);
  await link('Tasks').click();
  await see('No tasks yet');
  await button('Sign out').click();
  await page.getByLabel('API key').waitFor();
  await page.goto(SIGN_IN_LINK);
  await page.getByRole('alert').waitFor();
});

step('a key signs in by keyboard, is kept nowhere, and outlasts a reload', async () => {
  await page.getByLabel('API key').fill('wrong');
  await page.keyboard.press('Enter');
  await page.getByRole('alert').getByText('unknown or revoked').waitFor();
  await page.getByLabel('API key').fill(API_KEY);
  await page.keyboard.press('Enter');
  await see('ada');
  await page.reload();
  await see('ada');
  const { stored, cookie } = await page.evaluate(() => ({
    stored: JSON.stringify([localStorage, sessionStorage]),
    cookie: document.cookie,
  }));
  assert.ok(!stored.includes(API_KEY));
  assert.equal(cookie, '');
});

step('a space appears with what it uses, and its name is only a name', async () => {
  space = await api('POST', '/spaces', {
    name: markup,
    policyOverrides: { shell: { approvalRequired: ['touch'], timeout: 90_000 } },
  });
  await poll();
  await page
    .getByRole('row')
    .getByText(/^\d.*B of 1 GiB$/)
    .waitFor();
  await link(markup).click();
  await see('No runs yet');
});

step('a run arrives by itself, shows its command as it runs, and disturbs no typing', async () => {
  await command.fill('half a thought');
  const waits = 'until [ -e go ]; do sleep 0.1; done; printf "\\033[31m1%%\\r\\033[0mdone\\n"; exit 3';
  const ended = run(space, shell(`echo '${markup}'`), shell(waits));
  await see(waits);
  await see(markup, page.getByRole('article'));
  await api('PUT', `/spaces/${space.id}/files/go`, { content: '' });
  await see('exit 3', card(await ended));
  await see('done');
  assert.equal(await command.inputValue(), 'half a thought');
  assert.ok(await hasFocus(command));
});

step('the box runs a command, streams it, cancels it and recalls it', async () => {
  const typed = 'echo $((6 * 7)); sleep 600';
  await command.fill(typed);
  await command.press('Enter');
  await see('42');
  await button('Cancel').click();
  await see('cancelled');
  await command.press('ArrowUp');
  assert.equal(await command.inputValue(), typed);
});

step('the box runs a cell in the language that is chosen', async () => {
  const language = page.getByRole('combobox', { name: 'Language' });
  await language.selectOption('Bash');
  await command.fill('echo "cell $((6 * 9))"; exit 7');
  await command.press('Control+Enter');
  await see('cell 54');
  await see('ExitStatus: 7');
  await language.selectOption('Shell');
});

step('a cell shows its prints and results in order, less what it cleared', async () => {
  const code = 'print(1); clear_output(); print(2); display(3); print(4); 5';
  const shown = card(await run(space, { type: 'code', code }));
  await poll();
  await shown.locator('pre.output').nth(3).waitFor();
  const texts = await shown.locator('pre.output').allTextContents();
  assert.deepEqual(
    texts.map((text) => text.trim()),
    ['2', '3', '4', '5'],
  );
});

step('a cell shows its code and its plot, and its HTML and SVG can do nothing', async () => {
  const tricks = `${markup}<script>document.body.append('ran')</script><meta http-equiv="refresh" content="0;url=/health">`;
  const shows = (form, value) => ({ type: 'code', code: `type('T', (), {'_repr_${form}_': lambda _: ${value}})()` });
  const cells = [
    shows('png', `__import__('base64').b64decode('${pixel}')`),
    shows('html', JSON.stringify(`<h1 style="height: 200px">a table</h1>${tricks}`)),
    shows('svg', JSON.stringify('<svg onload="alert(1)" width="90" height="30"><text y="20">a drawing</text></svg>')),
  ];
  const shown = card(await run(space, ...cells));
  await poll();
  await see(cells[0].code, shown);
  assert.equal(await shown.locator('img').evaluate((plot) => plot.decode().then(() => plot.naturalWidth)), 1);
  const [html, svg] = [0, 1].map((index) => shown.locator('iframe').nth(index).contentFrame());
  await shown.locator('iframe').first().scrollIntoViewIfNeeded();
  await see('a drawing', svg);
  await see('a table', html);
  await shown.locator('iframe[style*="height: 2"]').waitFor();
  assert.deepEqual(await html.locator('body').evaluate((body) => [origin, body.textContent]), ['null', 'a table']);
});

step('an operation is approved from the list of approvals, and one is denied from its run', async () => {
  const asked = await run(space, {
    ...shell('touch approved # \u202e\u00a0\u3164'),
    env: { HIDDEN: 'in plain sight' },
  });
  await poll();
  await link('Approvals 1').click();
  await see('touch approved # \\u{202e}\\u{a0}\\u{3164}');
  await page.getByText('in plain sight').waitFor();
  await button('Approve').press('Enter');
  await see('Nothing waits for you');
  await visit(`/spaces/${space.id}`);
  await see('completed', card(asked));

  const refused = card(await run(space, shell('touch denied')));
  await poll();
  await button('Deny', refused).click();
  await dialog.getByRole('textbox').fill('not today');
  await page.keyboard.press('Enter');
  await refused.getByText('not today').waitFor();
  assert.equal((await run(space, shell('ls approved denied'))).events[0].stdout, 'approved\n');
});

step('the audit log tells of both answers', async () => {
  await link('Audit log').click();
  await page.getByLabel('Filter by kind').selectOption('approval');
  await page.getByRole('cell', { name: 'decision' }).first().waitFor({ state: 'detached' });
  assert.deepEqual(await page.locator('tbody .badge').allTextContents(), ['denied', 'approved']);
});

step('an approval that slides under the pointer takes no click', async () => {
  const [first, second] = [await run(space, shell('touch first')), await run(space, shell('touch second'))];
  await visit('/approvals');
  await see('touch second');
  const approve = button('Approve', page.getByRole('article').filter({ hasText: second.id }));
  const takesClicks = () =>
    approve.evaluate((element) => {
      const { x, y } = element.getBoundingClientRect();
      return document.elementFromPoint(x + 9, y + 9) === element;
    });
  await approve.click({ trial: true });
  assert.equal(await takesClicks(), true);
  // With the page's animations stopped, the moment lasts however slow the machine is.
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Animation.setPlaybackRate', { playbackRate: 0 });
  await api('POST', `/spaces/${space.id}/runs/${first.id}/cancel`);
  await poll();
  await page.getByText(first.id).waitFor({ state: 'detached' });
  assert.equal(await takesClicks(), false);
  await devtools.send('Animation.setPlaybackRate', { playbackRate: 1 });
  await api('POST', `/spaces/${space.id}/runs/${second.id}/cancel`);
});

step('each call of a tool is answered by itself, with its exact arguments in sight', async () => {
  const leave = new AbortController();
  const offer = await fetch(`${SERVER_URL}/v1/capabilities`, {
    method: 'POST',
    headers: { Authorization: `Bearer ${API_KEY}` },
    body: JSON.stringify({ name: 'bank', tools: [{ name: 'pay', requireApproval: true }] }),
    signal: leave.signal,
  });
  const events = offer.body.pipeThrough(new TextDecoderStream()).getReader();
  let heard = (await events.read()).value;
  const payer = await api('POST', '/spaces', { capabilities: ['bank'] });
  const pays = `python3 -c 'from capabilities import bank; print(bank.pay(to=9007199254740993)); bank.pay(to=2)'`;
  const shown = card(await run(payer, shell(pays)));
  await visit(`/spaces/${payer.id}`);
  await see(pays, shown);
  await shown.getByText('"to": 9007199254740993').waitFor();
  await button('Approve').click();
  while (!/event: call\n.*\n\n/.test(heard)) heard += (await events.read()).value;
  const { id } = JSON.parse(/event: call\ndata: (.*)/.exec(heard)[1]);
  await api('POST', `/capabilities/bank/calls/${id}`, { result: 'paid' });
  await shown.getByText('"to": 2').waitFor();
  await button('Deny').click();
  await button('Deny', dialog).click();
  await see('paid', shown);
  await shown.getByText('was denied').waitFor();
  leave.abort();
});

step("a space's details name its secrets", async () => {
  await api('PUT', '/secrets/github', { value: 'never shown', hosts: ['api.test'] });
  const granted = await api('POST', '/spaces', { secrets: { TOKEN: 'github' } });
  await visit(`/spaces/${granted.id}/details`);
  await see('TOKEN=github');
  await api('DELETE', `/spaces/${granted.id}`);
});

step('a burst of runs behind a hidden tab leaves no gap, and older ones can be had', async () => {
  const busy = await api('POST', '/spaces');
  await run(busy, shell('echo 0'));
  await visit(`/spaces/${busy.id}`);
  await see('echo 0');
  await setHidden(true);
  for (let n = 1; n <= 24; n++) await run(busy, shell(`echo ${n}`));
  await setHidden(false);
  await poll();
  await see('echo 24');
  await button('Show older runs').click();
  await see('echo 0');
  assert.deepEqual(
    await page.locator('.subject').allTextContents(),
    Array.from({ length: 25 }, (_, n) => `echo ${24 - n}`),
  );
});

step('a file named as markup is only a name, and files go up and down', async () => {
  const directory = '~/50% #1?';
  await run(
    space,
    shell(
      `mkdir -p './${directory}' && echo '<b>content</b>' > './${directory}/${markup}' && ln -s './${directory}' short`,
    ),
  );
  await visit(`/spaces/${space.id}/files`);
  await link('short').click();
  await link(markup).waitFor();
  await link('workspace').click();
  await link('~').click();
  await link('50% #1?').click();
  await link(markup).click();
  await see('<b>content</b>');
  await page.goBack();

  const upload = async (content) => {
    const [chooser] = await Promise.all([page.waitForEvent('filechooser'), button('Upload').click()]);
    await chooser.setFiles({ name: 'né.txt', mimeType: 'text/plain', buffer: Buffer.from(content) });
  };
  await upload('first');
  await see('5 B');
  await upload('and second');
  await button('Replace', dialog).click();
  await see('10 B');
  const [download] = await Promise.all([page.waitForEvent('download'), button('Download né.txt').click()]);
  assert.equal(await text(await download.createReadStream()), 'and second');
  await button('Delete né.txt').click();
  await button('Delete', dialog).click();
  await link('né.txt').waitFor({ state: 'detached' });
  assert.equal((await run(space, shell(`ls './${directory}'`))).events[0].stdout, `${markup}\n`);
});

step('an archive that lacks a file is saved, and the file is named', async () => {
  const locked = `'./~/50% #1?/locked'`;
  await run(space, shell(`: > ${locked} && chmod 0 ${locked}`));
  const [download] = await Promise.all([page.waitForEvent('download'), button('Download all').click()]);
  assert.match(await text(await download.createReadStream()), /<b>content/);
  await page
    .getByRole('alert')
    .getByText(/is incomplete.*"locked"/)
    .waitFor();
  await button('Dismiss').click();
  await run(space, shell(`unlink ${locked}`));
});

step('no dropped file is lost in silence', async () => {
  const drop = (...batches) =>
    page.locator('.toolbar').evaluate((target, batches) => {
      for (const names of batches) {
        const dataTransfer = new DataTransfer();
        for (const name of names) dataTransfer.items.add(new File(['x'], name));
        target.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
      }
    }, batches);
  const warned = (words) => page.getByRole('alert').getByText(words).waitFor();
  await drop(['twin', 'twin']);
  await warned('two of the files are named twin');
  await drop(['n'.repeat(300), 'after'], ['meanwhile']);
  await warned('These files were not uploaded');
  await warned('nnn was not uploaded');
  await link('after').waitFor();
  await button('Dismiss').first().click();
  await button('Dismiss').click();
});

step('a listening port gets a preview, which cannot reach the console', async () => {
  await api('POST', `/spaces/${space.id}/processes`, { command: 'python3 -m http.server 8000' });
  const [preview] = await Promise.all([page.context().waitForEvent('page'), button('Preview port 8000').click()]);
  await preview.getByRole('link', { name: 'approved' }).waitFor();
  assert.equal(await preview.evaluate(() => opener), null);
  await preview.close();
});

step('a task shows each attempt with its diff and its critique', async () => {
  await link('Tasks').click();
  await see('No tasks yet');
  await button('New task').click();
  await dialog.getByLabel('What should the program do?').fill('Halve 84');
  await button('Start', dialog).click();
  const [first, second] = [1, 2].map((number) => page.getByRole('article', { name: `Attempt ${number}` }));
  await see('42', second);
  await first.getByText('ZeroDivisionError').first().waitFor();
  await see('It divides by <b>zero</b>.', first);
  assert.deepEqual(
    await second
      .locator('.diff > *')
      .evaluateAll((lines) => lines.map((line) => `${line.localName} ${line.textContent}`)),
    ['del parts = 0', 'ins parts = 2', 'span total = 84', 'del print(total / parts)', 'ins print(total // parts)'],
  );
  taskPath = new URL(page.url()).hash.slice(1);
});

step('every page fits a phone', async () => {
  await run(space, shell(`touch ${'long'.repeat(60)}`));
  const wide = page.viewportSize();
  await page.setViewportSize({ width: 340, height: 700 });
  const ofSpace = `/spaces/${space.id}`;
  for (const [path, content] of [
    ['/spaces', markup],
    [ofSpace, 'exit 3'],
    [`${ofSpace}/files`, 'short'],
    [`${ofSpace}/audit`, 'asked'],
    [`${ofSpace}/details`, `${SERVER_URL}/v1${ofSpace}/mcp`],
    ['/approvals', 'Approve'],
    ['/tasks', 'Halve 84'],
    [taskPath, 'Critique'],
    ['/connect', `${SERVER_URL}/mcp`],
    ['/spaces/spc_missing', 'Not found'],
  ]) {
    await visit(path);
    await see(content);
    const spills = await page
      .locator('html, .card')
      .evaluateAll((all) => all.some((each) => each.scrollWidth > each.clientWidth));
    assert.ok(!spills, path);
  }
  await page.setViewportSize(wide);
});

step('a space is made, says why it cannot have a desktop, sleeps while watched, and is destroyed', async () => {
  await visit('/spaces');
  await button('New space').click();
  await dialog.getByLabel('Policy').fill('lenient');
  await dialog.getByLabel('Memory').fill('64');
  await page.keyboard.press('Enter');
  await dialog.getByRole('alert').getByText('lenient').waitFor();
  await dialog.getByLabel('Policy').fill('');
  await page.keyboard.press('Enter');
  await button('Desktop and editor').click();
  await page.getByRole('alert').getByText('desktop').waitFor();

  await button('Freeze').click();
  await see('frozen');
  await button('Pause').click();
  await button('Pause', dialog).click();
  await see('paused');
  await link('Files').click();
  await see('The space is paused');
  assert.equal((await api('GET', '/spaces?status=paused')).length, 1);
  await button('Wake it').click();
  await see('This directory is empty');

  await button('Destroy').click();
  await button('Destroy', dialog).click();
  await see('The files are gone');
});

step('the console rides out a lost connection, and notices a lost session', async () => {
  await visit(`/spaces/${space.id}`);
  await see('exit 3');
  await page.context().setOffline(true);
  await poll();
  await page.getByRole('alert').getByText('does not answer').waitFor();
  await see('exit 3');
  await page.context().setOffline(false);
  await page.context().clearCookies();
  await poll();
  await see('Your session has ended. Sign in again.');
  await page.getByLabel('API key').fill(API_KEY);
  await page.keyboard.press('Enter');
  await see('exit 3');
});
