// The page that lists the caller's pipelines.

import { request } from "./api.js";
import { line, remember } from "./charts.js";
import { h, set, show, table } from "./dom.js";
import { short, whole } from "./format.js";

const TITLES = [
  "Pipeline",
  "State",
  "Records/s|.number",
  "|.wide",
  "Lag|.number",
  "|.wide",
  "Partitions|.number.wide",
  "Given up|.number.wide",
];

/** @returns {View} */
export function listView() {
  const card = h("section.card", h("p.muted", "Loading…"));
  const none = () => h("p.muted", "No pipelines yet. Start one with ", h("code", "spout deploy FILE"), ".");
  return {
    element: h("div.stack", h("h1", "Pipelines"), card),
    async refresh() {
      /** @type {PipelineList} */
      const { pipelines } = await request("GET", "pipelines");
      show(card, pipelines.length > 0 ? table(TITLES, pipelines.map(row)) : none());
    },
  };
}

/**
 * A pipeline's state, in one word and its colour.
 * @param {Status} status
 */
export function badge({ state, live }) {
  if (live?.stalled) return h("span.badge.bad", "stalled");
  if (state === "running" && live?.trouble) return h("span.badge.warn", "waiting");
  if (state === "running" && live?.failing) return h("span.badge.bad", "failing");
  if (state === "running" && live?.partitions.some((it) => it.blocker?.error)) return h("span.badge.warn", "retrying");
  /** @type {Partial<Record<Phase, string>>} */
  const tones = { running: ".good", restarting: ".bad", stopped: ".bad", paused: ".warn" };
  return h(`span.badge${tones[state] ?? ""}`, state);
}

/** @param {Status} status */
function row(status) {
  const history = remember(status);
  const path = [status.tenant ?? "", status.name].map(encodeURIComponent).join("/");
  const link = set(h("a", status.name), { href: `#/${path}` });
  const { live } = status;
  const trouble = live ? (live.stalled ?? live.trouble ?? live.failing) : status.error;
  return [
    h("div", status.tenant !== null && h("span.muted", `${status.tenant} / `), link),
    h("div", badge(status), trouble !== null && h("div.muted.small.wide.trouble", trouble)),
    short(history.at(-1)?.rate),
    line(history, "rate"),
    short(status.live?.lag),
    line(history, "lag"),
    whole(status.live?.partitions.length),
    whole(status.live?.totals.given_up),
  ];
}
