// Building and updating the page. Strings only ever become text nodes, so nobody's text can become markup.

/**
 * An element. `tag` may end in classes, as in "p.muted.small".
 * @param {string} tag
 * @param {Child[]} children
 */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length > 0) element.className = classes.join(" ");
  element.append(...present(children));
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
 * @param {string} label
 * @param {() => void} onclick
 * @param {string} [classes]
 */
export function button(label, onclick, classes = "") {
  return Object.assign(set(h(`button${classes}`, label), { type: "button" }), { onclick });
}

/**
 * A table that scrolls sideways by itself. A title may end in classes, after "|".
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  const columns = titles.map((title) => title.split("|"));
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => h("tr", ...cells.map((cell, index) => h(tag + (columns[index][1] ?? ""), cell)));
  const names = columns.map(([name]) => name);
  return h("div.scroll", h("table", h("thead", row("th", names)), h("tbody", ...rows.map((it) => row("td", it)))));
}

/**
 * Makes `parent` hold `children`, changing as little as it can, so that focus and selections outlive a refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const fresh = present(children).map((it) => (typeof it === "string" ? document.createTextNode(it) : it));
  for (const [index, node] of fresh.entries()) {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) update(old, node);
    else if (old.textContent !== node.textContent) old.textContent = node.textContent;
  }
  while (parent.childNodes.length > fresh.length) parent.lastChild?.remove();
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function update(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
  show(old, ...fresh.childNodes);
}

/**
 * A line that says how the last action went.
 * @returns {[HTMLElement, (doing: string, action: () => Promise<string>) => Promise<void>]}
 */
export function reporter() {
  const line = set(h("div"), { role: "status" });
  return [
    line,
    async (doing, action) => {
      show(line, h("p.notice", doing));
      try {
        const done = await action();
        show(line, done !== "" && h("p.notice.good", done));
      } catch (error) {
        show(line, h("p.notice.bad", messageOf(error)));
      }
    },
  ];
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {Child[]} children */
function present(children) {
  return children.filter((child) => child !== false && child !== null && child !== undefined);
}
