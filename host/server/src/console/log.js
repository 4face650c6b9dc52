// A pipeline's log, which follows its end unless the reader has scrolled away.

import { h, set, show } from "./dom.js";
import { clock, messageOf } from "./format.js";

const MOST_LINES = 500;

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function logPanel({ routes }) {
  const [lines, failure] = [set(h("div.log"), { role: "log", tabindex: 0, "aria-label": "Log" }), h("div")];
  /** @type {Partial<Pick<LogPage, "next" | "log">>} */
  let cursor = {};

  async function load() {
    try {
      append(await routes.get("logs", { query: { after: cursor.next, log: cursor.log, limit: MOST_LINES } }));
      show(failure);
    } catch (error) {
      show(failure, h("p.notice.warn", `Newer lines may be missing. ${messageOf(error)}`));
    }
  }

  /** @param {LogPage} answer */
  function append(answer) {
    const follows = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 8;
    cursor = { next: answer.next, log: answer.log };
    lines.append(...answer.lines.map(line));
    while (lines.childElementCount > MOST_LINES) lines.firstChild?.remove();
    if (follows) lines.scrollTop = lines.scrollHeight;
  }

  return { element: h("section.card.live", h("h2", "Log"), failure, lines), load };
}

/** @param {LogLine} line */
function line({ time, level, message, server }) {
  const tone = { error: "bad", warn: "warn" }[level] ?? "muted";
  return h(
    "div",
    h("span.muted", clock(time)),
    h(`span.${tone}`, level),
    h("span", server && h("span.muted", `${server} `), message),
  );
}
