// Rate and lag over time, from the answers that this page has had, and a partition's offsets as a bar.

import { h, set } from "./dom.js";
import { duration, short, whole } from "./format.js";

const KEPT_MS = 10 * 60 * 1000;
const SHORTEST_MS = 30 * 1000;

/** @typedef {{ time: number, records: number, rate: number | null, lag: number | null }} Point */

/** @type {Map<string, Point[]>} */
const histories = new Map();

/**
 * Adds a status to its pipeline's history, and returns that.
 * @param {Status} status
 */
export function remember(status) {
  const [key, time] = [`${status.tenant}/${status.name}`, Date.now()];
  const points = (histories.get(key) ?? []).filter((point) => time - point.time < KEPT_MS);
  const [last, records] = [points.at(-1), status.live?.totals.records_in ?? 0];
  if (!last || time - last.time >= 1000) {
    // The totals start again when the pipeline does.
    const rate = last && records >= last.records ? ((records - last.records) * 1000) / (time - last.time) : null;
    points.push({ time, records, rate, lag: status.live?.lag ?? null });
  }
  histories.set(key, points);
  return points;
}

export function forgetAll() {
  histories.clear();
}

/**
 * A line that starts at zero, and fills whatever box the style gives it.
 * @param {Point[]} history
 * @param {"rate" | "lag"} measure
 */
export function line(history, measure) {
  const points = history.flatMap(({ time, [measure]: value }) => (value === null ? [] : [{ time, value }]));
  const [now, top] = [history.at(-1)?.time ?? 0, Math.max(1, peak(history, measure))];
  /** @param {number} time */
  const x = (time) => (100 - (100 * (now - time)) / span(history)).toFixed(2);
  const path = points.map(({ time, value }) => `${x(time)},${(97 - (90 * value) / top).toFixed(2)}`).join(" ");
  const area = points.length > 0 ? `${x(points[0].time)},100 ${path} ${x(points[points.length - 1].time)},100` : "";
  const chart = canvas(`line ${measure}`, `${measure} over time`, 100);
  chart.append(shape("polygon", { points: area }), shape("polyline", { points: path }));
  return chart;
}

/**
 * A line with its latest value and its scales.
 * @param {string} title
 * @param {Point[]} history
 * @param {"rate" | "lag"} measure
 */
export function chart(title, history, measure) {
  const scales = [`${duration(span(history) / 1000)} ago`, `peak ${short(peak(history, measure))}`, "now"];
  return h(
    "section.card",
    h("div.heading", h("h2", title), h("strong.figure", whole(history.at(-1)?.[measure]))),
    line(history, measure),
    h("div.heading.muted.small", ...scales.map((scale) => h("span", scale))),
  );
}

/**
 * From the commit to the end of the log. Widths go by the square root, so that one stuck record shows beside a million.
 * @param {Partition} partition
 */
export function bar(partition) {
  const parts = stretches(partition).map((part) => ({ ...part, weight: Math.sqrt(part.end - part.start) }));
  const total = parts.reduce((sum, part) => sum + part.weight, 0);
  const least = Math.min(10, 400 / parts.length);
  const chart = canvas("bar", `${whole(partition.in_flight)} in flight, lag ${whole(partition.lag)}`, 1000);
  let x = 0;
  /** @type {(kind: string, width: number, title: string) => void} */
  const add = (kind, width, title) => {
    const rect = shape("rect", { class: kind, x: x.toFixed(1), width: width.toFixed(1), height: 100 });
    rect.appendChild(shape("title", {})).textContent = title;
    chart.append(rect);
    x += width;
  };
  add("committed", parts.length > 0 ? 150 : 1000, `committed: below ${whole(partition.committed)}`);
  for (const { kind, start, end, weight } of parts) {
    const width = least + ((850 - least * parts.length) * weight) / total;
    add(kind, width, `${kind.replace("-", " ")}: ${whole(start)} to ${whole(end - 1)}`);
  }
  return chart;
}

/** @param {Partition} partition */
function stretches({ committed, commit_point, position, end, settled, blocker }) {
  /** @type {{ kind: string, start: number, end: number }[]} */
  const parts = [];
  let reached = committed ?? commit_point;
  /** @type {(kind: string, to: number) => void} */
  const extend = (kind, to) => {
    if (to > reached) parts.push({ kind, start: reached, end: to });
    reached = Math.max(reached, to);
  };
  /** @type {(kind: string, to: number) => void} */
  const unsettled = (kind, to) => {
    if (blocker?.error && reached <= blocker.offset && blocker.offset < to) {
      extend(kind, blocker.offset);
      extend("stuck", blocker.offset + 1);
    }
    extend(kind, to);
  };
  for (const range of settled) {
    unsettled("in-flight", range.start);
    extend("settled", range.end);
  }
  unsettled("in-flight", position);
  unsettled("unread", end ?? position);
  return parts;
}

/** @param {Point[]} history */
function span(history) {
  return Math.max(SHORTEST_MS, (history.at(-1)?.time ?? 0) - (history[0]?.time ?? 0));
}

/**
 * @param {Point[]} history
 * @param {"rate" | "lag"} measure
 */
function peak(history, measure) {
  return Math.max(0, ...history.map((point) => point[measure] ?? 0));
}

/**
 * @param {string} classes
 * @param {string} label
 * @param {number} width
 */
function canvas(classes, label, width) {
  const box = { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none" };
  return shape("svg", { class: classes, role: "img", "aria-label": label, ...box });
}

/**
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 */
function shape(name, attributes) {
  return set(document.createElementNS("http://www.w3.org/2000/svg", name), attributes);
}
