// Where each partition stands, with those that are blocked first.

import { isBlocked } from "./blockers.js";
import { bar } from "./charts.js";
import { shortened } from "./controls.js";
import { h, show, table } from "./dom.js";
import { whole } from "./format.js";

const MOST_ROWS = 16;
const KINDS = ["committed", "settled", "in-flight", "stuck", "unread"];
const TITLES = [
  "Partition",
  "Offsets|.grow",
  "Committed|.number.wide",
  "Position|.number.wide",
  "End|.number.wide",
  "Lag|.number",
];

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function partitionsPanel({ redraw }) {
  const [element, shorten] = [h("section.card.partitions.live"), shortened(MOST_ROWS, "partitions", redraw)];

  /** @param {Status} status */
  function update({ live }) {
    const all = (live?.partitions ?? []).toSorted((a, b) => Number(isBlocked(b)) - Number(isBlocked(a)));
    const [partitions, more] = shorten(all);
    const legend = KINDS.map((kind) => h("span", h(`i.swatch.${kind}`), kind.replace("-", " ")));
    show(
      element,
      h("div.heading", h("h2", "Partitions"), h("div.row.muted.small", ...legend)),
      all.length > 0 ? table(TITLES, partitions.map(row)) : h("p.muted", "None is being read."),
      more,
    );
  }

  return { element, update };
}

/**
 * @param {Partition} it
 * @returns {Row}
 */
function row(it) {
  const name = `${it.topic}/${it.partition}`;
  const note = it.leaving ? ", draining" : it.paused ? ", paused" : it.state?.restoring && ", restoring";
  const label = h("span.name", name, it.server && h("span.muted", ` on ${it.server}`), note && h("span.muted", note));
  return [`${name} ${it.server}`, label, bar(it), ...[it.committed, it.position, it.end, it.lag].map(whole)];
}
