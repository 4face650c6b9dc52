// Rate and lag over time, from the answers that this tab has had.

import { hrefOf } from "./address.js";
import { FRESH_MS } from "./freshness.js";

const KEPT_MS = 10 * 60 * 1000;

/** @type {Map<string, Point[]>} */
const series = new Map();

/**
 * Adds a status to its pipeline's points, and returns those. What was not seen is null, and never guessed.
 * @param {Status} status
 */
export function remember(status) {
  const time = Date.now();
  const points = pointsOf(status).filter((point) => time - point.time < KEPT_MS);
  // A rate over less than a second would be mostly noise.
  if (time - (points.at(-1)?.time ?? 0) < 1000) points.pop();
  const last = points.at(-1);
  const [records, run] = [status.live?.totals.records_in ?? null, runOf(status)];
  let rate = null;
  if (last && time - last.time > FRESH_MS) points.push({ time: last.time, run, records: null, rate, lag: null });
  else if (last?.run === run && last.records !== null && records !== null && records >= last.records) {
    rate = ((records - last.records) * 1000) / (time - last.time);
  }
  points.push({ time, run, records, rate, lag: status.live?.lag ?? null });
  series.set(hrefOf(status), points);
  return points;
}

/** @param {Address} address */
export function pointsOf(address) {
  return series.get(hrefOf(address)) ?? [];
}

export function forgetSeries() {
  series.clear();
}

/**
 * Two totals can be compared only if this is the same for both.
 * @param {Status} status
 */
function runOf({ restarts, revision, servers }) {
  return JSON.stringify([restarts, revision, servers.map(({ name, state }) => [name, state])]);
}
