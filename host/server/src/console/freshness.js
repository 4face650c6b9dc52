// Refreshing a page while it is looked at, and saying so whenever what it shows is old.

import { h, set, show } from "./dom.js";
import { clock, duration, messageOf } from "./format.js";

const INTERVAL_MS = 2000;
/** What is older is not live, whether the server hangs, the tab was hidden or the machine slept. */
export const FRESH_MS = 7000;

/**
 * Returns the function that stops it.
 * @param {HTMLElement} page
 * @param {HTMLElement} banner
 * @param {() => Promise<void>} refresh
 */
export function keepFresh(page, banner, refresh) {
  const opened = Date.now();
  const stopped = new AbortController();
  /** @type {number | null} */
  let answered = null;
  /** @type {string | null} */
  let failure = null;

  function judge() {
    const age = Date.now() - (answered ?? opened);
    const why = failure ?? (age > FRESH_MS ? "Waiting for the server." : null);
    // A screen reader would read the alert again at each tick.
    const ago = set(h("span", `, ${duration(age / 1000)} ago`), { "aria-hidden": "true" });
    const since = answered === null ? [] : [` This is how things stood at ${clock(answered)}`, ago, "."];
    banner.hidden = why === null;
    show(banner, ...(why === null ? [] : [why, ...since]));
    page.classList.toggle("stale", why !== null);
  }

  async function poll() {
    while (!stopped.signal.aborted) {
      failure = await refresh().then(() => null, messageOf);
      if (stopped.signal.aborted) return;
      if (failure === null) answered = Date.now();
      judge();
      await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
      // No frame is drawn for a tab that is hidden, so the server is not asked either.
      await new Promise(requestAnimationFrame);
    }
  }

  const timer = setInterval(judge, 1000);
  document.addEventListener("visibilitychange", judge, { signal: stopped.signal });
  poll();
  return () => {
    stopped.abort();
    clearInterval(timer);
    banner.hidden = true;
  };
}
