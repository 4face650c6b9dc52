// The top of a pipeline's page: its name and state, what acts on all of it, and what is wrong with it.

import { isBlocked } from "./blockers.js";
import { badge, conditionOf, outagesOf } from "./condition.js";
import { ask, button } from "./controls.js";
import { h, keyed, show } from "./dom.js";
import { count, sentence, whole } from "./format.js";
import { newsWhile } from "./news.js";

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function headerPanel({ routes, reporter }) {
  const [name, actions, notices] = [h("div.row.live"), h("div.row"), h("div.stack.troubles.live")];
  const news = reporter(actions);

  /** @param {boolean} isPaused */
  function pauser(isPaused) {
    const steer = () =>
      news.change(isPaused ? "Resuming…" : "Pausing…", async () => {
        /** @type {Changed} */
        const { warnings = [] } = await routes.post(isPaused ? "resume" : "pause");
        const holds = (/** @type {Status} */ status) => !["running", "paused"].includes(status.state);
        return warnings.length > 0 ? newsWhile("warn", warnings.map(sentence).join(" "), holds) : null;
      });
    return keyed("pause", isPaused ? button("Resume", steer, ".primary") : button("Pause", steer));
  }

  async function rollBack() {
    const effect = "This undoes its last deploy, swap or rollback, in every stage and setting that it changed.";
    if (!(await ask("Roll back the whole pipeline?", "Roll back", h("p", effect)))) return;
    news.change("Rolling back…", () => routes.post("rollback").then(() => null));
  }

  return {
    element: h("section.stack.header", h("div.heading", name, actions), news.element, notices),
    update(status, may) {
      show(name, ...title(status));
      show(
        actions,
        may.change && button("Roll back…", rollBack),
        may.steer && status.state !== "finished" && pauser(status.state === "paused"),
      );
      show(notices, ...troubles(status));
    },
  };
}

/** @param {Status} status */
function title(status) {
  const facts = [status.guarantee, status.restarts > 0 && count(status.restarts, "restart")];
  const name = h("h1", status.tenant !== null && h("span.muted", `${status.tenant} / `), status.name);
  return [name, badge(conditionOf(status)), h("span.muted", facts.filter(Boolean).join(" · "))];
}

/** @param {Status} status */
function troubles({ state, error, live }) {
  const draining =
    state === "stopping" && h("p.notice", "It is finishing the records that it has begun, and will then stop.");
  const drained = state === "stopped" && error === null && h("p.notice", "It has drained, as the server is stopping.");
  if (!live) return [draining, drained, error !== null && h("p.notice.bad", error)];
  const { stalled, trouble, failing, partitions } = live;
  const blocked = partitions.filter(isBlocked).length;
  return [
    draining,
    stalled !== null &&
      h("p.notice.bad", `Stalled: ${stalled}`, blocked > 1 && ` (${whole(blocked)} partitions are blocked)`),
    trouble !== null && trouble !== stalled && h("p.notice.warn", `Waiting: ${trouble}`),
    failing !== null && h("p.notice.bad", `Failing: ${failing}`),
    ...outagesOf(live).map((outage) => h("p.notice.warn", outage)),
    error !== null && h("p.notice", `Last error: ${error}`),
  ];
}
