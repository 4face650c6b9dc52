// The versions of the stages, and rehearsing and swapping in another.

import { candidateForm } from "./candidate.js";
import { changeNews } from "./changes.js";
import { button, field, select } from "./controls.js";
import { h, set, show, table } from "./dom.js";
import { duration, moment, sentence, size, version, whole } from "./format.js";
import { LENGTHS, rehearsals } from "./rehearsal.js";

const TITLES = [
  "Stage",
  "Version",
  "Since|.wide",
  "Swapped in for|.wide",
  "Time|.number.wide",
  "Memory|.number.wide",
  "Traps|.number",
];

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function pluginsPanel(page) {
  const [versions, form] = [h("section.card.plugins.live"), h("div.stack")];
  const [news, candidate, rehearsal] = [page.reporter(form), candidateForm(page.redraw), rehearsals(page, "rehearse")];
  const [length, probation] = [select(LENGTHS, "10s"), select(["none", "1m", "10m"])];
  const rehearser = button("Rehearse", () => news.read(`Rehearsing for ${length.value}…`, rehearse));
  /** @type {number | null} */
  let revision = null;
  const swapper = h(
    "div.row.fields",
    field("Probation", probation),
    button("Swap", () => news.change("Swapping…", swap), ".primary"),
  );
  form.append(
    candidate.element,
    h("div.row.groups", h("div.row.fields", field("Rehearse for", length), rehearser), swapper),
  );
  const card = h("section.card.swap", h("h2", "Try a new version"), form, news.element, rehearsal.element);

  async function rehearse() {
    const [subject, fingerprint] = [candidate.subject(), candidate.fingerprint()];
    const { query, body } = await candidate.read();
    return rehearsal.run(subject, fingerprint, { query: { ...query, for: length.value }, body });
  }

  async function swap() {
    const [subject, { query, body }] = [candidate.subject(), await candidate.read()];
    const trial = probation.selectedIndex > 0 ? probation.value : null;
    const answer = await page.routes.post("swap", {
      query: { ...query, probation: trial, if_revision: revision },
      body,
    });
    return swapped(subject, answer, trial !== null);
  }

  return {
    element: h("div.stack", versions, card),
    update(status, may) {
      const loaded = status.plugins.filter((plugin) => plugin.current.sha256 !== null);
      const none = status.live ? "This pipeline has no stage." : "The stages are listed while the pipeline runs.";
      show(versions, h("h2", "Stages"), loaded.length > 0 ? table(TITLES, loaded.map(row)) : h("p.muted", none));
      revision = status.revision;
      candidate.update(status);
      rehearsal.update(status, candidate.fingerprint());
      rehearser.toggleAttribute("disabled", !status.live);
      [card.hidden, swapper.hidden] = [!may.rehearse, !may.change];
    },
  };
}

/**
 * @param {string} subject
 * @param {Changed} answer
 * @param {boolean} isOnProbation
 * @returns {News}
 */
function swapped(subject, answer, isOnProbation) {
  const { change, stage } = answer;
  if (change === "unchanged") return { tone: "", text: `Nothing changed, as ${stage} already ran ${subject}.` };
  const done = changeNews(`${change === "swapped" ? "Swapped" : "Restarted"} ${stage} to ${subject}`, answer);
  const isLive = (/** @type {Versions} */ it) => it.stage === stage && it.current.sha256 === answer.sha256;
  /** @type {(news: News, isTried: boolean) => News} */
  const judged = (news, isTried) => ({
    tone: isTried && news.tone === "good" ? "" : news.tone,
    text: isTried ? `${news.text} It is on probation.` : news.text,
    review(status) {
      const [next, live] = [news.review?.(status), status.plugins.find(isLive)];
      const hasFailed = isTried && status.error?.includes("rolled back") && (!next || status.revision === null);
      if (hasFailed) return { tone: "bad", text: sentence(`${subject} is no longer live: ${status.error}`) };
      // Without revisions, only the stage's version tells that it has been replaced.
      if (!next || (status.revision === null && !live)) return null;
      return judged(next, live ? live.probation_until_ms !== null : isTried);
    },
  });
  return judged(done, isOnProbation);
}

/**
 * @param {Versions} versions
 * @returns {Row}
 */
function row({ stage, current, previous, probation_until_ms, usage }) {
  /** @param {Version} it */
  const digest = (it) => set(h("code", version(it.sha256)), { title: it.sha256 ?? "" });
  const trial = probation_until_ms !== null && h("span.badge.warn", `on probation until ${moment(probation_until_ms)}`);
  return [
    stage,
    stage,
    h("div.row.current", digest(current), trial),
    moment(current.since_ms),
    previous ? digest(previous) : "–",
    duration(usage.cpu_seconds),
    size(usage.memory),
    whole(usage.traps),
  ];
}
