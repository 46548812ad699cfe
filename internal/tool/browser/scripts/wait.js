// Waits until the document is parsed, then until it has loaded and stands still. Gives whether it has loaded.
// biome-ignore lint/correctness/noUnusedVariables: DevTools calls it
async function wait(parseMs, lingerMs) {
  const stillMs = 100;
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const parseEnd = performance.now() + parseMs;
  while (document.readyState === 'loading' && performance.now() < parseEnd) await pause(20);

  const end = performance.now() + lingerMs;
  // A clock or a ticker never stands still, so changes get less time than loading does.
  let retries = 5;
  let changed;
  const observer = new MutationObserver(() => {
    changed = true;
  });
  observer.observe(document, { subtree: true, childList: true, characterData: true });
  do {
    changed = false;
    await pause(stillMs);
  } while (performance.now() < end && (document.readyState !== 'complete' || (changed && retries-- > 0)));
  observer.disconnect();
  return JSON.stringify(document.readyState === 'complete');
}
