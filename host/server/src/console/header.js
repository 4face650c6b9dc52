// The top of a pipeline's page: its name and state, what acts on all of it, and what is wrong with it.

import { isBlocked } from "./blockers.js";
import { cautionsOf } from "./changes.js";
import { badge, conditionOf, waitsOf } from "./condition.js";
import { button } from "./controls.js";
import { h, keyed, show } from "./dom.js";
import { count, whole } from "./format.js";
import { canRollBack, rollBack } from "./rollback.js";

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
        return steered(await routes.post(isPaused ? "resume" : "pause"));
      });
    return keyed("pause", isPaused ? button("Resume", steer, ".primary") : button("Pause", steer));
  }

  return {
    element: h("section.stack.header", h("div.heading", name, actions), news.element, notices),
    update(status, may) {
      show(name, ...title(status));
      show(
        actions,
        may.change && canRollBack(status) && button("Roll back…", () => rollBack(routes, news, status)),
        may.steer && status.state !== "finished" && pauser(status.paused),
      );
      show(notices, ...troubles(status));
    },
  };
}

/**
 * The badge shows a plain success, so there is news only until every server has followed.
 * @param {Changed} answer
 * @param {string[]} [cautions]
 * @returns {News | null}
 */
function steered(answer, cautions = cautionsOf(answer)) {
  /** @param {Status} status */
  const review = (status) =>
    status.paused === (answer.change === "paused") ? steered(answer, cautionsOf(answer, status)) : null;
  return cautions.length > 0 ? { tone: "warn", text: cautions.join(" "), review } : null;
}

/** @param {Status} status */
function title(status) {
  const facts = [
    status.paused && status.state !== "paused" && "paused",
    status.revision !== null && `revision ${status.revision}`,
    status.watched && "from a watched folder",
    status.guarantee,
    status.restarts > 0 && count(status.restarts, "restart"),
  ];
  const name = h("h1", status.tenant !== null && h("span.muted", `${status.tenant} / `), status.name);
  return [name, badge(conditionOf(status)), h("span.muted", facts.filter(Boolean).join(" · "))];
}

/** @param {Status} status */
function troubles(status) {
  const { state, error, live, servers } = status;
  const draining =
    state === "stopping" && h("p.notice", "It is finishing the records that it has begun, and will then stop.");
  const drained = state === "stopped" && error === null && h("p.notice", "It has drained, as the server is stopping.");
  if (!live) return [draining, drained, error !== null && h("p.notice.bad", error)];
  const { stalled, trouble, failing, partitions } = live;
  const isSaid = servers.some((it) => it.error && error?.endsWith(it.error) && trouble?.endsWith(it.error));
  const blocked = partitions.filter(isBlocked).length;
  return [
    draining,
    stalled !== null &&
      h("p.notice.bad", `Stalled: ${stalled}`, blocked > 1 && ` (${whole(blocked)} partitions are blocked)`),
    failing !== null && h("p.notice.bad", `Failing: ${failing}`),
    ...waitsOf(status).map((why) => why !== stalled && h("p.notice.warn", `Waiting: ${why}`)),
    error !== null && !isSaid && h("p.notice", `Last error: ${error}`),
  ];
}
