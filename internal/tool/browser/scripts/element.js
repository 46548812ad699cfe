// Makes an element ready for an action. `target` is the element, or the number that read.js gave it.
// A string that is thrown is for the model.
// biome-ignore lint/correctness/noUnusedVariables: DevTools calls it
async function prepare(action, target, argument) {
  const element = typeof target === 'number' ? globalThis.elements?.[target]?.deref() : target;
  if (!element?.isConnected) throw 'stale';
  if (action === 'find') return element;

  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  // A frame that is out of sight paints nothing, so the wait for that has a limit.
  const painted = () =>
    Promise.race([new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))), pause(300)]);
  const parentOf = (node) => node.assignedSlot ?? node.parentNode ?? node.host;
  const topAt = ({ x, y }) => {
    let top = document.elementFromPoint(x, y);
    while (top?.shadowRoot) {
      const inner = top.shadowRoot.elementFromPoint(x, y);
      if (inner?.getRootNode() !== top.shadowRoot) break;
      top = inner;
    }
    return top;
  };
  const reaches = (point) => {
    for (let node = topAt(point); node; node = parentOf(node)) {
      if (node === element || node.control === element) return true;
    }
    return false;
  };
  const obstacle = (point) => {
    const top = topAt(point);
    if (!top) return 'the element is out of view, and scrolling does not bring it in';
    const text = top.textContent.replace(/\s+/g, ' ').trim().slice(0, 80);
    return `the element is covered by <${top.localName}> ${JSON.stringify(text)}; close that first`;
  };

  const aim = async () => {
    if (element.matches('select')) throw 'that is a select box; choose an option with browser_type';
    let points = [];
    // An animation gets a moment to end, and a sticky bar may cover one place but not another.
    for (const block of ['nearest', 'center', 'center', 'end', 'start']) {
      element.scrollIntoView({ block, inline: 'nearest', behavior: 'instant' });
      const before = JSON.stringify(element.getBoundingClientRect());
      await painted();
      const boxes = [element, ...(element.labels ?? []), ...element.children]
        .slice(0, 8)
        .flatMap((each) => [...each.getClientRects()]);
      points = boxes
        .filter((box) => box.width > 0 && box.height > 0)
        .flatMap((box) => {
          const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
          const [width, height] = [Math.min(box.right, innerWidth) - left, Math.min(box.bottom, innerHeight) - top];
          return [0.5, 0.15, 0.85].map((share) => ({ x: left + width * share, y: top + height * share }));
        });
      const moving = before !== JSON.stringify(element.getBoundingClientRect());
      const free = points.find(reaches);
      if (free && (!moving || block === 'start')) return free;
      await pause(60);
    }
    if (!element.isConnected) throw 'stale';
    throw points.length === 0 ? 'the element is not visible now' : obstacle(points[0]);
  };

  // Takes a point in the frame that the element shows, and gives it in this document.
  const pass = () => {
    const box = element.getBoundingClientRect();
    const style = getComputedStyle(element);
    const scale = box.width / element.offsetWidth;
    const point = {
      x: box.left + scale * (element.clientLeft + Number.parseFloat(style.paddingLeft) + argument.x),
      y: box.top + scale * (element.clientTop + Number.parseFloat(style.paddingTop) + argument.y),
    };
    if (topAt(point) && !reaches(point)) throw obstacle(point);
    return point;
  };

  const focus = () => {
    element.focus();
    if (!element.matches(':focus-within'))
      throw 'the element does not take the focus; it may be hidden, or behind a dialog';
    return true;
  };

  const announce = () => {
    for (const type of ['input', 'change']) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
    return true;
  };

  const choose = () => {
    const plain = (text) => text.replace(/\s+/g, ' ').trim().toLowerCase();
    const options = [...element.options].filter((option) => !option.matches(':disabled'));
    const chosen = (element.multiple ? argument.split('\n') : [argument]).map((wanted) => {
      const partial = options.filter((option) => plain(option.label).includes(plain(wanted)));
      const found =
        partial.find((option) => plain(option.label) === plain(wanted)) ??
        options.find((option) => option.value === wanted);
      if (found || partial.length === 1) return found ?? partial[0];
      const offered = (partial.length > 0 ? partial : options).map((option) => option.label);
      throw `no one option is ${JSON.stringify(wanted)}; give one of: ${offered.join(' | ')}`;
    });
    for (const option of element.options) option.selected = chosen.includes(option);
    return announce();
  };

  const forms = {
    date: '2026-12-31',
    time: '23:59',
    'datetime-local': '2026-12-31T23:59',
    month: '2026-12',
    week: '2026-W52',
    color: '#ff8800',
    range: '50',
  };

  // Gives true if it has set the value, and false if the content is selected, to be typed over.
  const fill = () => {
    const input = element.matches('input');
    if (input && element.type === 'file') throw 'that takes a file; use browser_click, with its path as the answer';
    const pressed = input && /^(checkbox|radio|button|submit|reset|image)$/.test(element.type);
    if (pressed || !(input || element.matches('select, textarea') || element.isContentEditable)) {
      throw 'that is not a field; use browser_click, and then type without a reference if it takes keys';
    }
    if (element.readOnly) throw 'the field is read-only';
    focus();
    if (element.matches('select')) return choose();
    if (input && element.type in forms) {
      const before = element.value;
      element.value = argument;
      if (element.value === argument.toLowerCase() || element.value === argument) return announce();
      element.value = before;
      throw `the field does not take that; it takes a value like ${forms[element.type]}`;
    }
    if (element.select) element.select();
    else getSelection().selectAllChildren(element);
    return false;
  };

  if (action !== 'pass' && (element.control ?? element).matches(':disabled')) throw 'the element is disabled';
  return JSON.stringify(await { aim, pass, focus, fill }[action]());
}
