// What deploys, swaps and rollbacks share: showing one before it is made, and saying how far it has come.

import { ask } from "./controls.js";
import { h, set } from "./dom.js";
import { sentence } from "./format.js";

/** @type {Partial<Record<ChangeKind, string>>} */
const EFFECTS = {
  swapped: "This would swap a stage while records flow.",
  restarted: "This would drain the pipeline, and start it again.",
  unchanged: "This would leave what runs as it is.",
};

/**
 * @typedef {object} Proposal
 * @property {string} question
 * @property {string} verb
 * @property {number | null} revision The one that the user has seen. If another has come since, nothing is done.
 * @property {string} [caution]
 * @property {(query: Query) => Promise<Changed>} send
 * @property {(answer: Changed) => News} report
 */

/**
 * Makes a dry run, shows what it would change, and asks. Only then is the change made.
 * @param {Reporter} news
 * @param {Proposal} proposal
 */
export async function propose(news, { question, verb, revision, caution, send, report }) {
  /** @type {Child[]} */
  let details = [];
  await news.read("Checking…", async () => {
    const plan = await send({ dry_run: true, if_revision: revision });
    if (plan.change === "unchanged" && !plan.difference) return { tone: "", text: "That would change nothing." };
    details = [caution && h("p.notice.warn", caution), ...planOf(plan)];
    return null;
  });
  if (details.length === 0 || !(await ask(question, verb, ...details))) return;
  await news.change("Applying…", async () => report(await send({ if_revision: revision })));
}

/**
 * What a dry run found.
 * @param {Changed} plan
 */
export function planOf({ change, difference, warnings = [] }) {
  const cautions = warnings.map((warning) => h("p.notice.warn", sentence(warning)));
  return [h("p", EFFECTS[change]), ...cautions, difference ? differenceOf(difference) : null];
}

/** @param {string} text A unified diff. */
export function differenceOf(text) {
  /** @param {string} it */
  const line = (it) => {
    if (it === "…") return h("div.warn", "More has changed than can be shown here.");
    if (it.startsWith("@@")) return h("div.muted", it);
    return h(it.startsWith("+") ? "ins" : it.startsWith("-") ? "del" : "div", it);
  };
  const lines = text.replace(/…\n$/, "\n…").split("\n").filter(Boolean);
  return set(h("pre.difference", ...lines.map(line)), { tabindex: 0 });
}

/**
 * It is green only while its revision is the current one, and runs on every server.
 * @param {string} done What was done, with no full stop.
 * @param {Changed} answer
 * @param {string[]} [cautions]
 * @returns {News}
 */
export function changeNews(done, answer, cautions = cautionsOf(answer)) {
  const { revision = null } = answer;
  return {
    tone: cautions.length > 0 ? "warn" : "good",
    text: [sentence(revision === null ? done : `${done}, as revision ${revision}`), ...cautions].join(" "),
    review(status) {
      const isOver = status.revision !== revision || (status.servers.length === 0 && status.state === "restarting");
      return isOver ? null : changeNews(done, answer, cautionsOf(answer, status));
    },
  };
}

/**
 * Why a change is no plain success, as its answer says, or as far as a later status bears that out.
 * @param {Changed} answer
 * @param {Status} [status]
 */
export function cautionsOf({ name, behind = [], warnings = [] }, status) {
  // A server that falls silent leaves the status, which does not show that it has followed.
  const whys = new Map(behind.map(({ server, why }) => [server, why]));
  for (const server of status?.servers ?? []) {
    if (status && follows(server, status)) whys.delete(server.name);
    else whys.set(server.name, server.error ?? `it is ${server.state}`);
  }
  // A warning about the pipeline itself says why no records flow.
  const current = warnings.filter((it) => status?.state !== "running" || !it.startsWith(`pipeline ${name} `));
  return [...[...whys].map(([server, why]) => `Server ${server} has not followed: ${why}`), ...current].map(sentence);
}

/**
 * Whether a server runs the revision that it should, and is paused if it should be.
 * @param {ServerStatus} server
 * @param {Status} status
 */
export function follows({ state, revision }, status) {
  return revision === status.revision && [status.paused ? "paused" : "running", "finished"].includes(state);
}
