// Who did what to a pipeline, with the way back to each revision that is kept.

import { differenceOf } from "./changes.js";
import { button, shortened } from "./controls.js";
import { h, keyed, show } from "./dom.js";
import { messageOf, moment } from "./format.js";
import { rollBack } from "./rollback.js";

const MOST_ENTRIES = 30;

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function historyPanel({ routes, reporter, redraw }) {
  const [list, failure] = [h("div.stack.live"), h("div", h("p.muted", "Loading…"))];
  const [news, shorten] = [reporter(list), shortened(MOST_ENTRIES, "entries", redraw)];
  /** @type {{ entries: HistoryEntry[], kept: number[] } | null} */
  let known = null;

  async function load() {
    try {
      known = await routes.get("history");
      show(failure, known?.entries.length === 0 && h("p.muted", "Nothing has been recorded."));
      redraw();
    } catch (error) {
      show(failure, h("p.notice.warn", `Newer entries may be missing. ${messageOf(error)}`));
    }
  }

  /** @type {Panel["update"]} */
  const update = (status, may) => {
    if (!known) return;
    const { entries, kept } = known;
    /** @param {HistoryEntry} it */
    const action = ({ revision, action }) => {
      if (revision === null || action === "overtaken" || action === "failed-probation") return null;
      if (revision === status.revision) return h("span.badge.good", "current");
      const isOffered = may.change && kept.includes(revision);
      return isOffered && button(`Roll back to ${revision}…`, () => rollBack(routes, news, status, revision));
    };
    const [shown, more] = shorten(entries.toReversed());
    show(list, h("ol.entries", ...shown.map((it) => entry(it, action(it)))), more);
  };

  return { element: h("section.card.history", h("h2", "History"), news.element, failure, list), update, load };
}

/**
 * @param {HistoryEntry} entry
 * @param {Child} action
 */
function entry({ id, time, who, server, action: kind, revision, summary, difference, pinned = [] }, action) {
  const isFailure = kind === "failed-probation" || kind === "overtaken";
  const title = h(isFailure ? "strong.warn" : "strong", kind.replace("-", " "));
  const origin = [moment(time), `by ${who}`, server !== null && `on ${server}`].filter(Boolean).join(" ");
  const head = h(
    "div.row",
    title,
    revision !== null && h("span.badge", `revision ${revision}`),
    h("span.muted.small", origin),
  );
  const element = h(
    revision === null ? "li" : "li.revision",
    h("div.heading", h("div", head, h("p", summary)), action),
    ...pinned.map((reference) => h("p.muted.small.pinned", `pinned ${reference}`)),
    difference && h("details", h("summary.muted.small", "Difference"), differenceOf(difference)),
  );
  return keyed(id, element);
}
