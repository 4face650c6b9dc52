// The page of one pipeline: its tabs, and the status that their panels share.

import { abilitiesOf } from "./abilities.js";
import { hrefOf } from "./address.js";
import { Refusal, routesOf } from "./api.js";
import { blockersPanel } from "./blockers.js";
import { h, keyed, set, show } from "./dom.js";
import { editorPanel } from "./editor.js";
import { figuresPanel } from "./figures.js";
import { messageOf } from "./format.js";
import { headerPanel } from "./header.js";
import { historyPanel } from "./history.js";
import { lettersPanel } from "./letters.js";
import { logPanel } from "./log.js";
import { reporter } from "./news.js";
import { partitionsPanel } from "./partitions.js";
import { pluginsPanel } from "./plugins.js";
import { remember } from "./series.js";
import { serversPanel } from "./servers.js";
import { tapPanel } from "./tap.js";

/** @typedef {(status: Status, may: Abilities) => boolean} Test */

/** @type {{ id: string, title: string, panels: ((page: Page) => Panel)[], isOffered?: Test }[]} */
const TABS = [
  {
    id: "",
    title: "Overview",
    panels: [blockersPanel, figuresPanel, serversPanel, partitionsPanel, tapPanel, logPanel],
  },
  { id: "plugins", title: "Plugins", panels: [pluginsPanel] },
  { id: "file", title: "File", panels: [editorPanel], isOffered: (it, may) => may.seeFile && it.revision !== null },
  {
    id: "dead-letters",
    title: "Dead letters",
    panels: [lettersPanel],
    isOffered: (it, may) => may.seeRecords && it.dead_letter !== null,
  },
  { id: "history", title: "History", panels: [historyPanel], isOffered: (_, may) => may.seeHistory },
];

/**
 * @param {Address} address
 * @returns {View}
 */
export function pipelineView(address) {
  /** @type {Reporter[]} */
  const reporters = [];
  /** @type {Set<Panel>} */
  const loading = new Set();
  /** @type {{ identity: Identity, status: Status } | null} */
  let known = null;
  let [chosen, turns] = ["", 0];

  /** @type {Page} */
  const page = {
    address,
    routes: routesOf(address),
    redraw,
    reporter(scope) {
      reporters.push(reporter(scope, async () => void (known && (await refresh(known.identity)))));
      return reporters[reporters.length - 1];
    },
  };
  const [header, links, absence] = [headerPanel(page), h("nav.tabs"), h("div", h("p.muted", "Loading…"))];
  const tabs = TABS.map((tab) => {
    const panels = tab.panels.map((panel) => panel(page));
    return { ...tab, panels, element: h("div.stack", ...panels.map((panel) => panel.element)) };
  });
  const body = Object.assign(h("div.stack", header.element, links, ...tabs.map((tab) => tab.element)), {
    hidden: true,
  });

  /** @param {Identity} identity */
  async function refresh(identity) {
    const turn = ++turns;
    const status = await page.routes.get("").catch((/** @type {unknown} */ error) => {
      if (error instanceof Refusal && [403, 404].includes(error.status)) return error;
      throw error;
    });
    // An action has asked since, so this answer may be from before it.
    if (turn !== turns || !body.isConnected) return;
    body.hidden = status instanceof Refusal;
    show(absence, body.hidden && h("p.notice.bad", messageOf(status)));
    known = body.hidden ? null : { identity, status };
    if (!known) return;
    remember(status);
    for (const it of reporters) it.review(status);
    load(redraw());
  }

  /** Returns the panels that can be seen. */
  function redraw() {
    if (!known) return [];
    const [{ status }, may] = [known, abilitiesOf(known.identity, known.status)];
    const offered = tabs.filter((tab) => tab.isOffered?.(status, may) ?? true);
    const open = offered.find((tab) => tab.id === chosen) ?? offered[0];
    const link = (/** @type {typeof open} */ { id, title }) =>
      keyed(id, set(h("a", title), { href: hrefOf(address, id), "aria-current": id === open.id ? "page" : "false" }));
    show(links, ...offered.map(link));
    for (const tab of tabs) tab.element.hidden = tab !== open;
    for (const panel of [header, ...tabs.flatMap((tab) => tab.panels)]) panel.update?.(status, may);
    return open.panels;
  }

  /**
   * A panel's own request may be slow, and holds up neither the status nor the other panels.
   * @param {Panel[]} panels
   */
  function load(panels) {
    for (const panel of panels) {
      if (!known || !panel.load || loading.has(panel)) continue;
      loading.add(panel);
      panel.load(known.status).finally(() => loading.delete(panel));
    }
  }

  /** @param {string} tab */
  function turnTo(tab) {
    chosen = tab;
    load(redraw());
  }

  const back = set(h("a.small", "← Pipelines"), { href: "#/" });
  return { element: h("div", back, absence, body), refresh, turnTo };
}
