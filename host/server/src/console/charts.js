// Rate and lag as lines, and a partition's offsets as a bar.

import { h, set } from "./dom.js";
import { clock, short, whole } from "./format.js";

const SHORTEST_MS = 30 * 1000;

/**
 * A line that starts at zero, breaks where nothing is known, and fills whatever box the style gives it.
 * @param {Point[]} points
 * @param {"rate" | "lag"} measure
 */
export function line(points, measure) {
  const [end, top] = [points.at(-1)?.time ?? 0, Math.max(1, peak(points, measure))];
  /** @type {string[][][]} */
  const strokes = [[]];
  for (const { time, [measure]: value } of points) {
    const x = 100 - (100 * (end - time)) / span(points);
    if (value === null) strokes.push([]);
    else strokes.at(-1)?.push([x.toFixed(2), (97 - (90 * value) / top).toFixed(2)]);
  }
  const chart = canvas(`line ${measure}`, `${measure} over time`, 100);
  for (const stroke of strokes.filter((it) => it.length > 1)) {
    const area = [[stroke[0][0], 100], ...stroke, [stroke[stroke.length - 1][0], 100]];
    chart.append(shape("polygon", { points: area.join(" ") }), shape("polyline", { points: stroke.join(" ") }));
  }
  return chart;
}

/**
 * A line with its latest value and its scales.
 * @param {string} title
 * @param {Point[]} points
 * @param {"rate" | "lag"} measure
 */
export function chart(title, points, measure) {
  const { time, [measure]: value } = points[points.length - 1];
  const scales = [clock(time - span(points)), `peak ${short(peak(points, measure))}`, clock(time)];
  const figure =
    value === null ? h("strong.figure.muted", points.length > 1 ? "unknown" : "–") : h("strong.figure", whole(value));
  return h(
    "section.card",
    h("div.heading", h("h2", title), figure),
    line(points, measure),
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
  // A full bar says that nothing is left, which only a known end can show.
  const isDone = parts.length === 0 && partition.end !== null;
  add("committed", isDone ? 1000 : 150, `committed: below ${whole(partition.committed)}`);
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

/** @param {Point[]} points */
function span(points) {
  return Math.max(SHORTEST_MS, (points.at(-1)?.time ?? 0) - (points[0]?.time ?? 0));
}

/**
 * @param {Point[]} points
 * @param {"rate" | "lag"} measure
 */
function peak(points, measure) {
  return Math.max(0, ...points.map((point) => point[measure] ?? 0));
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
