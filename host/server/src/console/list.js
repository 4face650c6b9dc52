// The page that lists the caller's pipelines, with those in trouble first.

import { hrefOf } from "./address.js";
import { request } from "./api.js";
import { line } from "./charts.js";
import { badge, conditionOf, rankOf } from "./condition.js";
import { button, input } from "./controls.js";
import { h, keyed, set, show, table } from "./dom.js";
import { short, whole } from "./format.js";
import { remember } from "./series.js";
import { fleetOf } from "./servers.js";

const TITLES = [
  "Pipeline|.subject",
  "State",
  "Revision|.number.wide",
  "Records/s|.number",
  "|.wide",
  "Lag|.number",
  "|.wide",
  "Partitions|.number.wide",
  "Given up|.number.wide",
];
const [ALL, TROUBLE] = ["All", "In trouble"];

/** @typedef {{ status: Status, condition: import("./condition.js").Condition, points: Point[] }} Entry */

/** @returns {View} */
export function listView() {
  const [filters, rows] = [h("div.row"), h("div", h("p.muted", "Loading…"))];
  const search = input({ type: "search", placeholder: "Find by name", "aria-label": "Find by name" });
  const tools = Object.assign(h("div.heading", filters, search), { hidden: true });
  const fleet = h("div.stack.fleet.live");
  const element = h("div.stack", h("h1", "Pipelines"), fleet, h("section.card.pipelines.live", tools, rows));
  /** @type {Entry[]} */
  let entries = [];
  let chosen = ALL;
  search.oninput = draw;

  function draw() {
    const words = new Set([ALL, TROUBLE, ...entries.map((it) => it.condition.word), chosen]);
    const sought = search.value.trim().toLowerCase();
    const shown = having(chosen).filter(({ status }) => fullName(status).toLowerCase().includes(sought));
    const none =
      entries.length > 0
        ? ["None matches."]
        : ["No pipelines yet. Start one with ", h("code", "spout deploy FILE"), "."];
    tools.hidden = entries.length === 0;
    show(filters, ...[...words].map(filter));
    show(rows, shown.length > 0 ? table(TITLES, shown.map(row)) : h("p.muted", ...none));
  }

  /** @param {string} word */
  function having(word) {
    return entries.filter(
      ({ condition }) => word === ALL || (word === TROUBLE ? condition.isTrouble : word === condition.word),
    );
  }

  /** @param {string} word */
  function filter(word) {
    const number = having(word).length;
    const choose = () => {
      chosen = word;
      draw();
    };
    const chip = button(`${word} ${whole(number)}`, choose, word === TROUBLE && number > 0 ? ".chip.bad" : ".chip");
    return keyed(word, set(chip, { "aria-pressed": String(word === chosen) }));
  }

  async function refresh() {
    /** @type {[PipelineList, FleetStatus]} */
    const [{ pipelines }, servers] = await Promise.all([request("GET", "pipelines"), request("GET", "fleet")]);
    if (!element.isConnected) return;
    show(fleet, ...fleetOf(servers));
    entries = pipelines.map((status) => ({ status, condition: conditionOf(status), points: remember(status) }));
    entries.sort((a, b) => rankOf(a.condition) - rankOf(b.condition));
    draw();
  }

  return { element, refresh };
}

/** @param {Address} address */
function fullName({ tenant, name }) {
  return `${tenant ?? ""}/${name}`;
}

/**
 * @param {Entry} entry
 * @returns {Row}
 */
function row({ status, condition, points }) {
  const link = set(h("a", status.name), { href: hrefOf(status) });
  return [
    fullName(status),
    h("div", status.tenant !== null && h("span.muted", `${status.tenant} / `), link),
    h("div", badge(condition), condition.why !== null && h("div.muted.small.wide.why", condition.why)),
    whole(status.revision),
    short(points.at(-1)?.rate),
    line(points, "rate"),
    short(status.live?.lag),
    line(points, "lag"),
    whole(status.live?.partitions.length),
    whole(status.live?.totals.given_up),
  ];
}
