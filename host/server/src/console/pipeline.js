// The page of one pipeline.

import { routesOf } from "./api.js";
import { chart, remember } from "./charts.js";
import { button, h, reporter, set, show } from "./dom.js";
import { count, size, whole } from "./format.js";
import { badge } from "./list.js";
import { logPanel } from "./log.js";
import { blockers, partitionsPanel } from "./partitions.js";
import { pluginsPanel } from "./plugins.js";
import { tapPanel } from "./tap.js";

/**
 * @param {Address} address
 * @returns {View}
 */
export function pipelineView(address) {
  const routes = routesOf(address);
  const [head, body, [outcome, report]] = [h("div.heading"), h("div.stack"), reporter()];
  const [partitions, plugins, log] = [partitionsPanel(), pluginsPanel(routes, refresh), logPanel(routes)];

  async function refresh() {
    const status = await routes.status();
    const history = remember(status);
    show(head, title(status), pauser(status));
    show(
      body,
      h("div.stack", ...troubles(status), ...blockers(status, unstick)),
      h("div.pair", chart("Records a second", history, "rate"), chart("Lag", history, "lag")),
      totals(status),
    );
    partitions.update(status);
    plugins.update(status);
    await log.refresh();
  }

  /** @type {(doing: string, route: string) => Promise<void>} */
  const act = (doing, route) =>
    report(doing, async () => {
      await routes.post(route, {});
      await refresh();
      return "";
    });

  /** @type {import("./partitions.js").Unstick} */
  const unstick = (place, remedy, done) =>
    report("Working…", async () => {
      const { committed, paused } = await routes.post("unstick", {}, JSON.stringify({ ...place, remedy }));
      await refresh();
      if (remedy === "retry") return paused ? "It is tried again when the pipeline is resumed." : done;
      return committed ? done : "It is being given up, which is not confirmed yet.";
    });

  /** @param {Status} status */
  function pauser({ state }) {
    if (state === "paused") return button("Resume", () => act("Resuming…", "resume"), ".primary");
    return state === "running" && button("Pause", () => act("Pausing…", "pause"));
  }

  const back = set(h("a.small", "← Pipelines"), { href: "#/" });
  const panels = [partitions.element, plugins.element, tapPanel(routes), log.element];
  return { element: h("div.stack", h("div", back, head), outcome, body, ...panels), refresh };
}

/** @param {Status} status */
function title(status) {
  const facts = [status.guarantee, status.restarts > 0 && count(status.restarts, "restart")].filter(Boolean);
  const name = h("h1", status.tenant !== null && h("span.muted", `${status.tenant} / `), status.name);
  return h("div.row", name, badge(status), h("span.muted", facts.join(" · ")));
}

/** @param {Status} status */
function troubles({ error, live }) {
  if (!live) return [error !== null && h("p.notice.bad", error)];
  const { stalled, trouble, failing, partitions, sinks } = live;
  const isExplained = partitions.some(({ blocker }) => blocker && stalled?.endsWith(blocker.summary));
  return [
    error !== null && h("p.notice", `Last error: ${error}`),
    stalled && !isExplained ? h("p.notice.bad", `Stalled: ${stalled}`) : null,
    trouble !== null && trouble !== stalled && h("p.notice.warn", `Waiting: ${trouble}`),
    failing !== null && h("p.notice.bad", `Failing: ${failing}`),
    ...sinks.map(({ name, outage }) => outage !== null && h("p.notice.warn", `${name} is unavailable: ${outage}`)),
  ];
}

/** @param {Status} status */
function totals({ live }) {
  const { totals, in_flight } = live ?? {};
  const figures = [
    ["Records in", whole(totals?.records_in)],
    ["Tuples out", whole(totals?.tuples_out)],
    ["Filtered", whole(totals?.filtered)],
    ["Failed attempts", whole(totals?.failed)],
    ["Given up", whole(totals?.given_up)],
    [in_flight?.bytes ? `In flight (${size(in_flight.bytes)})` : "In flight", whole(in_flight?.records)],
  ];
  return h("dl.card.figures", ...figures.map(([name, value]) => h("div", h("dt", name), h("dd.figure", value))));
}
