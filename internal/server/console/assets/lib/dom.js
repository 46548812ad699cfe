// Pages describe their elements anew at every poll, and render changes only what differs. So focus, scroll,
// selection and typed text stay as they are. A string is always text: nothing here parses markup.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Props */
/** @typedef {{tag: string, props: Props, children: Child[]}} View */
/** @typedef {View | string | false | null | undefined | Children} Child */
/** @typedef {{readonly length: number, readonly [place: number]: Child}} Children An array: JSDoc refuses a circular Child[]. */
/** @typedef {{node: Element | Text, view: View | string}} Shown */

/** @type {WeakMap<Element, Map<string, Shown>>} */
const shownIn = new WeakMap();

/**
 * Describes an element. Classes follow the tag, as in `p.muted`. A prop named `on…` is a handler, and `key`
 * tells an element from its siblings where their number or order can change.
 * @param {string} selector
 * @param {Props} [props]
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag = '', ...classes] = selector.split('.');
  return {
    tag,
    props: { ...props, class: [...classes, props.class].filter(Boolean).join(' ') || undefined },
    children,
  };
}

/**
 * Makes parent hold just these children.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  const before = shownIn.get(parent) ?? new Map();
  /** @type {Map<string, Shown>} */
  const now = new Map();
  for (const [key, view] of keyed(children, '')) now.set(key, { node: update(before.get(key), view), view });
  for (const [key, { node }] of before) if (!now.has(key)) node.remove();
  // A node that moves loses its focus, so one that is in place is left alone.
  let next = parent.firstChild;
  for (const { node } of now.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  shownIn.set(parent, now);
}

/**
 * A child with no key is known by its place, which an absent sibling keeps too.
 * @param {Child[]} children
 * @param {string} prefix
 * @returns {Generator<[string, View | string]>}
 */
function* keyed(children, prefix) {
  for (const [place, child] of children.entries()) {
    if (!child) continue;
    if (typeof child === 'string') yield [`${prefix}${place}`, child];
    else if ('length' in child) yield* keyed(Array.from(child), `${prefix}${place}/`);
    else yield [`${prefix}${child.tag}${child.props.key === undefined ? `@${place}` : `=${child.props.key}`}`, child];
  }
}

/**
 * @param {Shown | undefined} old
 * @param {View | string} view
 */
function update(old, view) {
  if (old?.view === view) return old.node;
  if (typeof view === 'string') {
    const text = old?.node ?? document.createTextNode('');
    text.nodeValue = view;
    return text;
  }
  const element = old?.node instanceof Element ? old.node : create(view.tag);
  const before = typeof old?.view === 'object' ? old.view.props : {};
  for (const name of Object.keys({ ...before, ...view.props })) {
    const value = view.props[name];
    if (name === 'key' || value === before[name]) continue;
    if (name.startsWith('on')) Reflect.set(element, name, value);
    else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? '' : String(value));
  }
  render(element, ...view.children);
  return element;
}

/** @param {string} tag */
function create(tag) {
  return tag === 'svg' || tag === 'path'
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
}
