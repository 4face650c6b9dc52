// A pipeline's log, which follows its end unless the reader has scrolled away.

import { h, set } from "./dom.js";
import { clock } from "./format.js";

const MOST_LINES = 500;

/** @param {import("./api.js").Routes} routes */
export function logPanel(routes) {
  const lines = set(h("div.log"), { role: "log", tabindex: 0, "aria-label": "Log" });
  let after = "";
  let log = "";

  async function refresh() {
    const asked = after;
    /** @type {LogPage} */
    const answer = await routes.get("logs", { after, log, limit: String(MOST_LINES) });
    // An action refreshes the page too, and may have got these lines first.
    if (asked !== after) return;
    [after, log] = [String(answer.next), answer.log];
    const follows = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 8;
    lines.append(...answer.lines.map(line));
    while (lines.childElementCount > MOST_LINES) lines.firstChild?.remove();
    if (follows) lines.scrollTop = lines.scrollHeight;
  }

  return { element: h("section.card", h("h2", "Log"), lines), refresh };
}

/** @param {LogLine} line */
function line({ time, level, message }) {
  const tone = { error: ".bad", warn: ".warn" }[level] ?? ".muted";
  return h("div", h("span.muted", clock(time)), h(`span${tone}`, level), h("span", message));
}
