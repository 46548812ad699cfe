// Gives the title and the visible text of a document, a line for each block, in about `room` characters at most.
// What can be used is marked as [tag12 role], and keeps its number for as long as the document lasts.
// biome-ignore lint/correctness/noUnusedVariables: DevTools calls it
function read(tag, room) {
  globalThis.numbers ??= new WeakMap();
  globalThis.elements ??= [undefined];
  const numberOf = (element) => {
    if (!numbers.has(element)) numbers.set(element, elements.push(new WeakRef(element)) - 1);
    return numbers.get(element);
  };

  const widgets =
    /^(button|link|checkbox|radio|switch|tab|option|menuitem\w*|treeitem|textbox|searchbox|combobox|slider|spinbutton)$/;
  const inputRoles = { submit: 'button', reset: 'button', image: 'button', text: 'textbox', search: 'textbox' };
  const tagRoles = { button: 'button', summary: 'button', select: 'select', textarea: 'textbox' };
  const squeeze = (text) => (text ?? '').replace(/[\s\0]+/g, ' ');
  const brief = (text, most) => {
    const short = squeeze(text).trim();
    return short.length > most ? `${short.slice(0, most)}…` : short;
  };

  const lines = [];
  let line = '';
  // A heading's or an item's sign waits for the first text, which may lie in a block further down.
  let sign = '';
  // Inside a marked element or a table's row, a block's end is only a space.
  let joining = 0;
  let written = 0;
  const put = (text) => {
    if (line === '' || line.endsWith(' ')) text = text.replace(/^ /, '');
    if (text === '') return;
    line += sign + text;
    written += text.trim().length;
    room -= sign.length + text.length;
    sign = '';
  };
  const endLine = () => {
    if (line.trim() !== '') lines.push(line.trimEnd());
    line = '';
  };
  const endBlock = () => (joining > 0 ? put(' ') : endLine());

  const roleOf = (element, style, outer) => {
    const name = element.localName;
    const given = element.getAttribute('role') ?? '';
    if (name === 'input') return inputRoles[element.type] ?? element.type;
    if (Object.hasOwn(tagRoles, name)) return tagRoles[name];
    if (widgets.test(given)) return given;
    if (name === 'a' && element.hasAttribute('href')) return 'link';
    if (element.isContentEditable && !element.parentElement?.isContentEditable) return 'textbox';
    // A label's control has the mark, unless the label is shown in its place.
    if (name === 'label' && element.control) return element.control.checkVisibility() ? '' : element.control.type;
    const inviting = style.cursor === 'pointer' && outer.cursor !== 'pointer';
    return inviting || element.hasAttribute('onclick') ? 'clickable' : '';
  };

  const statesOf = (element) => {
    const control = element.control ?? element;
    const is = (state) => element.getAttribute(`aria-${state}`) === 'true';
    const states = {
      checked: control.checked || is('checked') || is('pressed'),
      selected: is('selected'),
      expanded: is('expanded') || (element.localName === 'summary' && element.parentElement?.open),
      disabled: control.matches(':disabled') || is('disabled'),
    };
    return Object.keys(states).filter((state) => states[state]);
  };

  const nameOf = (element) => {
    const labels = (element.getAttribute('aria-labelledby') ?? '').split(' ');
    const labelled = labels.map((id) => element.getRootNode().getElementById(id)?.textContent ?? '').join(' ');
    const attributes = ['aria-label', 'alt', 'placeholder', 'title', 'name'].map((name) => element.getAttribute(name));
    return brief(
      [labelled, ...attributes].find((text) => text?.trim()),
      100,
    );
  };

  // A field's label is read where it stands, so the field is named only if it has none.
  const fieldOf = (field, role) => {
    if (role === 'button') return brief(field.value, 100) || nameOf(field) || field.type;
    const name = field.labels?.length > 0 ? '' : nameOf(field);
    if (role === 'checkbox' || role === 'radio') return name;
    let value = role === 'password' ? '*'.repeat(field.value.length) : field.value;
    let more = '';
    if (role === 'file') value = [...field.files].map((file) => file.name).join(', ');
    if (role === 'select') {
      const shown = 25;
      const options = [...field.options].map((option) => brief(option.label, 60));
      value = [...field.selectedOptions].map((option) => option.label).join(', ');
      more = ` (options: ${options.slice(0, shown).join(' | ')}${options.length > shown ? ` and ${options.length - shown} more` : ''})`;
    }
    return `${name} = ${JSON.stringify(value.length > 1000 ? `${value.slice(0, 1000)}…` : value)}${more}`.trim();
  };

  const childrenOf = (element) => {
    if (element.shadowRoot) return element.shadowRoot.childNodes;
    if (element.localName === 'slot' && element.assignedNodes().length > 0) return element.assignedNodes();
    if (element.localName === 'details' && !element.open) return element.querySelectorAll(':scope > summary');
    return element.childNodes;
  };

  const readText = (text, style) => {
    if (style.visibility !== 'visible') return;
    if (!/^(pre|break-spaces)/.test(style.whiteSpace) || joining > 0) return put(squeeze(text.slice(0, 2 * room)));
    text
      .slice(0, room)
      .split('\n')
      .forEach((piece, i) => {
        if (i > 0) endLine();
        line += piece.replaceAll('\0', '');
        room -= piece.length + 1;
      });
  };

  const readChildren = (element, style) => {
    for (const child of childrenOf(element)) {
      if (room <= 0) return;
      if (child.nodeType === Node.TEXT_NODE) readText(child.data, style);
      else if (child.nodeType === Node.ELEMENT_NODE) readElement(child, style);
    }
  };

  const readMarked = (element, style, role) => {
    put(` [${[tag + numberOf(element), role, ...statesOf(element)].join(' ')}: `);
    if (element.matches('input, select, textarea')) {
      put(fieldOf(element, role));
    } else {
      const before = written;
      const joins = role !== 'textbox' && element.textContent.length < 300 ? 1 : 0;
      joining += joins;
      readChildren(element, style);
      joining -= joins;
      // An icon or a lone sign says less than its name does.
      if (written - before < 2) put(` ${nameOf(element) || brief(element.getAttribute('href'), 60)}`);
    }
    line = `${line.trimEnd().replace(/(\[\w+ [\w -]+):$/, '$1')}]`;
  };

  const readElement = (element, outer) => {
    const name = element.localName;
    const style = getComputedStyle(element);
    if (style.display === 'none' || /^(script|style|noscript|template|defs|video|audio)$/.test(name)) return;
    if (style.contentVisibility === 'hidden') return;
    const visible = style.visibility === 'visible';
    if (name === 'iframe' || name === 'frame') {
      if (!visible || element.clientWidth < 2 || element.clientHeight < 2) return;
      endLine();
      lines.push(`\0${numberOf(element)}`);
      return;
    }
    const cell = style.display === 'table-cell';
    const inFlow = /^(inline|contents|ruby|math)/.test(style.display) || cell;
    const block = !inFlow || name === 'br';
    if (block) endBlock();
    if (cell && line !== '') put(' | ');
    if (joining === 0 && /^h[1-6]$/.test(name)) sign = `${'#'.repeat(name[1])} `;
    if (joining === 0 && name === 'li' && block) sign = '- ';
    if (element.matches('dialog, [role=dialog], [role=alertdialog]') && visible) put('(a dialog) ');

    const role = visible && element !== document.documentElement ? roleOf(element, style, outer) : '';
    // Old pages are laid out in tables, whose rows must not become one line.
    const joins =
      style.display === 'table-row' && element.textContent.length < 500 && !element.querySelector('table') ? 1 : 0;
    joining += joins;
    if (role !== '') readMarked(element, style, role);
    else if (name === 'img' || name === 'canvas')
      put(visible && nameOf(element) ? ` (image: ${nameOf(element)}) ` : '');
    else if (name === 'title' && element.ownerSVGElement) put(` ${brief(element.textContent, 100)} `);
    else readChildren(element, style);
    joining -= joins;
    if (block) {
      endBlock();
      sign = '';
    }
  };

  if (document.documentElement) readElement(document.documentElement, {});
  endLine();
  return JSON.stringify({ title: brief(document.title, 300), text: lines.join('\n') });
}
