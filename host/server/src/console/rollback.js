// Rolling back, after saying what that changes.

import { changeNews, propose } from "./changes.js";
import { ask } from "./controls.js";
import { h } from "./dom.js";
import { version } from "./format.js";
import { newsWhile } from "./news.js";

/**
 * Whether there is anything to return to.
 * @param {Status} status
 */
export function canRollBack({ revision, previous_revision, plugins }) {
  return revision === null ? plugins.some((it) => it.previous) : previous_revision !== null;
}

/**
 * @param {Page["routes"]} routes
 * @param {Reporter} news
 * @param {Status} status
 * @param {number | null} [to]
 */
export function rollBack(routes, news, status, to = status.previous_revision) {
  if (status.revision === null) return rollBackStage(routes, news, status);
  return propose(news, {
    question: `Roll back from revision ${status.revision} to ${to}?`,
    verb: "Roll back",
    revision: status.revision,
    send: (query) => routes.post("rollback", { query: { ...query, to } }),
    report: (answer) => changeNews(`Rolled back to revision ${to}`, answer),
  });
}

/**
 * `spout run` has no revisions, and rolls back the stage that changed last.
 * @param {Page["routes"]} routes
 * @param {Reporter} news
 * @param {Status} status
 */
async function rollBackStage(routes, news, { plugins }) {
  const [{ stage, current, previous }] = plugins
    .filter((it) => it.previous)
    .sort((a, b) => b.current.since_ms - a.current.since_ms);
  const sha256 = previous?.sha256 ?? null;
  const effect = `It goes from ${version(current.sha256)} to ${version(sha256)}, with the settings that it had then.`;
  if (!(await ask(`Roll back the stage ${stage}?`, "Roll back", h("p", effect)))) return;
  await news.change("Rolling back…", async () => {
    await routes.post("rollback");
    const holds = (/** @type {Status} */ status) => status.plugins.some((it) => it.current.sha256 === sha256);
    return newsWhile("good", `Rolled ${stage} back to ${version(sha256)}.`, holds);
  });
}
