// Building and updating the page. Strings only ever become text nodes, so nobody's text can become markup.

/** Runs of characters that have no shape, or that reorder their neighbours. Joiners are part of ordinary writing. */
const UNSEEN = /((?:(?![\t\n\u200c]|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]){1,64})/u;

/**
 * An element. `tag` may end in classes, as in "p.muted.small".
 * @param {string} tag
 * @param {Child[]} children
 */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".").filter(Boolean);
  const element = document.createElement(name);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/**
 * Says what an element stands for, so that `show` never makes it stand for something else.
 * @param {string | number} key
 * @param {HTMLElement} element
 */
export function keyed(key, element) {
  return set(element, { "data-key": key });
}

/**
 * A table that scrolls sideways by itself. A title may end in classes, after "|".
 * @param {string[]} titles
 * @param {Row[]} rows
 */
export function table(titles, rows) {
  const columns = titles.map((title) => title.split("|"));
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => h("tr", ...cells.map((cell, index) => h(tag + (columns[index][1] ?? ""), cell)));
  const names = columns.map(([name]) => name);
  const body = h("tbody", ...rows.map(([key, ...cells]) => keyed(key, row("td", cells))));
  return h("div.scroll", h("table", h("thead", row("th", names)), body));
}

/**
 * Makes `parent` hold `children`, changing as little as it can, so that focus and selections outlive a refresh.
 * If the focused element goes, the focus waits on its section, where no key does anything.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  reconcile(parent, nodesOf(children));
  if (!focused || focused === document.activeElement) return;
  const heir = focused.isConnected ? focused : set(parent.closest("section, main") ?? parent, { tabindex: -1 });
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * @param {Node} parent
 * @param {Node[]} fresh
 */
function reconcile(parent, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const old of parent.childNodes) {
    if (!spare.get(kindOf(old))?.push(old)) spare.set(kindOf(old), [old]);
  }
  const nodes = fresh.map((node) => update(spare.get(kindOf(node))?.shift() ?? node, node));
  for (const old of [...spare.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function kindOf(node) {
  return node instanceof HTMLElement ? `${node.nodeName} ${node.dataset.key ?? ""}` : node.nodeName;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (old === fresh) return old;
  if (old instanceof Element && fresh instanceof Element) {
    // Whether a <details> is open is up to the reader.
    for (const name of old.getAttributeNames())
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
    reconcile(old, [...fresh.childNodes]);
  } else if (old.textContent !== fresh.textContent) old.textContent = fresh.textContent;
  return old;
}

/**
 * @param {Child[]} children
 * @returns {Node[]}
 */
function nodesOf(children) {
  return children.flatMap((child) => (!child ? [] : typeof child === "string" ? spelled(child) : [child]));
}

/**
 * Text in which what cannot be seen is named.
 * @param {string} text
 */
function spelled(text) {
  /** @param {string} character */
  const name = (character) => `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(UNSEEN).flatMap((part, index) => {
    if (part === "") return [];
    return [index % 2 === 0 ? document.createTextNode(part) : h("span.unseen", [...part].map(name).join(" "))];
  });
}
