// Running a rehearsal, and its report, which outlives a reload.

import { button } from "./controls.js";
import { h, show, table } from "./dom.js";
import { count, moment, place, size, version, whole } from "./format.js";
import { stored } from "./storage.js";
import { outcomeOf } from "./values.js";

export const LENGTHS = ["2s", "10s", "30s", "2m"];

/** @typedef {{ subject: string, fingerprint: string, basis: string, time: number, report: Rehearsal }} Kept */

/**
 * @param {Page} page
 * @param {string} route
 */
export function rehearsals({ address, routes, redraw }, route) {
  const element = h("div.stack.rehearsal");
  /** @type {ReturnType<typeof stored<Kept>>} */
  const kept = stored(address, route);
  let drawn = "";
  /** Stands for what runs now. */
  let basis = "";

  /** @param {Kept | null} next */
  function keep(next) {
    kept.set(next);
    redraw();
  }

  /**
   * @param {string} subject What is rehearsed, in words.
   * @param {string} fingerprint Tells it from anything else that the form could hold.
   * @param {import("./api.js").Options} options
   */
  async function run(subject, fingerprint, options) {
    keep(null);
    const terms = { subject, fingerprint, basis };
    const report = await routes.post(route, { ...options, hasRecords: true, needsPage: true });
    keep({ ...terms, time: Date.now(), report });
    return null;
  }

  /**
   * @param {Status} status
   * @param {string} fingerprint That of what the form holds now, or "" if it is empty.
   */
  function update(status, fingerprint) {
    const last = kept.get();
    basis = String(status.revision ?? status.plugins.map((it) => it.current.since_ms));
    let caveat = "";
    if (fingerprint !== "" && fingerprint !== last?.fingerprint) caveat = "That is not what the form holds now.";
    if (basis !== last?.basis) caveat = "The pipeline has changed since.";
    // A report may be large, and seldom changes.
    if (drawn === `${last?.time} ${caveat}`) return;
    drawn = `${last?.time} ${caveat}`;
    if (!last) return show(element);
    const title = h("h2", `Rehearsal of ${last.subject}`, h("span.muted", ` · ${moment(last.time)}`));
    const clear = button("Clear", () => keep(null));
    show(element, h("div.heading", title, clear), verdict(last.report, caveat), comparison(last.report));
  }

  return { element, run, update };
}

/**
 * Only a report of no difference at all is green.
 * @param {Rehearsal} report
 * @param {string} caveat
 */
function verdict({ stage, records, same, changed, failing, fixed, missed }, caveat) {
  if (records === 0) {
    const why = missed > 0 ? `${count(missed, "record")} went by, but the rehearsal could take none` : "No record came";
    return h("p.notice.warn", `${why}, so nothing was compared. ${caveat}`);
  }
  const tally = `${whole(same)} the same, ${whole(changed)} changed, ${whole(failing)} failing, ${whole(fixed)} fixed`;
  const rest = missed > 0 ? ` ${whole(missed)} more went by unseen.` : "";
  const tone = failing > 0 ? "bad" : same === records && !caveat ? "good" : "";
  return h(`p.notice.${tone}`, `Compared ${count(records, "record")} at ${stage}: ${tally}.${rest} ${caveat}`);
}

/** @param {Rehearsal} report */
function comparison({ records, live, candidate, samples }) {
  /** @param {Cost} cost */
  const cost = ({ sha256, micros_per_record, memory }) =>
    h("div", h("code", version(sha256)), ` · ${Number(micros_per_record).toFixed(2)} µs a record · ${size(memory)}`);
  /** @type {(difference: Difference, index: number) => Row} */
  const row = (it, index) => {
    const looksAlike = "tuples" in it.live && JSON.stringify(it.live) === JSON.stringify(it.candidate);
    const note = looksAlike && h("p.muted.small", "They differ only in how their JSON is written.");
    return [
      index,
      h("span.name", place(it)),
      outcomeOf(it.live, it.candidate),
      h("div", outcomeOf(it.candidate, it.live), note),
    ];
  };
  const costs = /** @type {Row} */ (["cost", "Version and cost", cost(live), cost(candidate)]);
  return records > 0 && table(["|.place", "Live|.half", "Candidate|.half"], [costs, ...samples.map(row)]);
}
