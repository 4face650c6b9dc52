// The line that says how an action went, for as long as that is true.

import { Silence } from "./api.js";
import { button } from "./controls.js";
import { h, set, show } from "./dom.js";
import { clock, messageOf } from "./format.js";

const UNKNOWN = "No answer came, so this may or may not have been done. Look before you try again.";

/**
 * Runs one action at a time, and shows the buttons in `scope` as disabled meanwhile.
 * @param {HTMLElement} scope
 * @param {() => Promise<void>} [refresh] Shows what a change has left. The news does not depend on its success.
 */
export function reporter(scope, refresh) {
  const element = set(h("div"), { role: "status" });
  /** @type {News | null} */
  let news = null;
  let time = 0;

  /** @param {News | null} next */
  function tell(next) {
    if (next?.text !== news?.text) time = Date.now();
    news = next;
    const dismiss = set(
      button("×", () => tell(null), ".plain"),
      { "aria-label": "Dismiss" },
    );
    show(
      element,
      news &&
        h(
          `div.notice.news.${news.tone}${news.review ? ".live" : ""}`,
          h("p", news.text),
          h("time", clock(time)),
          dismiss,
        ),
    );
  }

  /** @type {(doing: string, action: Work, isChange: boolean) => Promise<void>} */
  async function run(doing, action, isChange) {
    if (scope.ariaDisabled) return;
    scope.ariaDisabled = "true";
    news = null;
    show(element, h("p.notice.busy", doing));
    try {
      tell(await action());
    } catch (error) {
      const isUnknown = isChange && error instanceof Silence;
      tell(isUnknown ? { tone: "warn", text: UNKNOWN } : { tone: "bad", text: messageOf(error) });
    }
    // The buttons stay disabled until they are those of the new state.
    if (isChange) await refresh?.().catch(() => {});
    scope.ariaDisabled = null;
  }

  return {
    element,
    tell,
    /** @type {(doing: string, action: Work) => Promise<void>} */
    read: (doing, action) => run(doing, action, false),
    /** @type {(doing: string, action: Work) => Promise<void>} */
    change: (doing, action) => run(doing, action, true),
    /** @param {Status} status One that was asked for after the action. */
    review: (status) => news?.review && tell(news.review(status)),
  };
}

/**
 * News that goes for good once a status contradicts it.
 * @param {Tone} tone
 * @param {string} text
 * @param {(status: Status) => boolean} holds
 * @returns {News}
 */
export function newsWhile(tone, text, holds) {
  return { tone, text, review: (status) => (holds(status) ? newsWhile(tone, text, holds) : null) };
}
