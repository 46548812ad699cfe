// Runs in the sandboxed frame: shows the markup that the console sends, and tells it how tall that is.

addEventListener('message', ({ source, data }) => {
  if (source !== parent || typeof data !== 'string') return;
  const markup = new DOMParser().parseFromString(data, 'text/html');
  // The policy stops scripts and loads, but not a refresh, nor the look-up of a name that a link or a frame brings about.
  for (const element of markup.querySelectorAll('script, meta, link, base, iframe, frame, object, embed'))
    element.remove();
  for (const link of markup.querySelectorAll('a, area')) link.replaceWith(...link.childNodes);
  document.body.replaceChildren(...markup.head.querySelectorAll('style'), ...markup.body.childNodes);
  // A frame that is out of sight observes no resizing, and would grow only as the reader scrolls to it.
  if (innerWidth > 0) tellHeight();
});

new ResizeObserver(tellHeight).observe(document.body);

function tellHeight() {
  const scrollbar = innerHeight - document.documentElement.clientHeight;
  parent.postMessage(Math.ceil(document.body.getBoundingClientRect().height) + scrollbar, '*');
}
