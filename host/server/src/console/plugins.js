// The versions of the stages, and rehearsing and swapping in another.

import { candidateForm } from "./candidate.js";
import { button, field, select } from "./controls.js";
import { h, set, show, table } from "./dom.js";
import { duration, moment, sentence, size, version, whole } from "./format.js";
import { rehearsals } from "./rehearsal.js";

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
  const [length, probation] = [select(["2s", "10s", "30s", "2m"], "10s"), select(["none", "1m", "10m"])];
  const rehearser = button("Rehearse", () => news.read(`Rehearsing for ${length.value}…`, rehearse));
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
    const [subject, { query, body }] = [candidate.subject(), await candidate.read()];
    return rehearsal.run(subject, { query: { ...query, for: length.value }, body });
  }

  async function swap() {
    const [subject, { query, body }] = [candidate.subject(), await candidate.read()];
    const terms = { probation: probation.selectedIndex > 0 ? probation.value : "" };
    return swapped(
      subject,
      await page.routes.post("swap", { query: { ...query, ...terms }, body }),
      terms.probation !== "",
    );
  }

  return {
    element: h("div.stack", versions, card),
    update(status, may) {
      const loaded = status.plugins.filter((plugin) => plugin.current.sha256 !== null);
      const none = status.live ? "This pipeline has no stage." : "The stages are listed while the pipeline runs.";
      show(versions, h("h2", "Stages"), loaded.length > 0 ? table(TITLES, loaded.map(row)) : h("p.muted", none));
      candidate.update(status);
      rehearsal.update(status, (subject) => [subject, ""].includes(candidate.subject()));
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
  const { change, stage, sha256, warnings = [] } = answer;
  if (change === "unchanged") return { tone: "", text: `Nothing changed, as ${stage} already ran ${subject}.` };
  const done = `${change === "swapped" ? "Swapped in" : "Restarted with"} ${subject} as ${stage}.`;
  return {
    tone: warnings.length > 0 ? "warn" : isOnProbation ? "" : "good",
    text: [done, ...(isOnProbation ? ["It is on probation."] : []), ...warnings.map(sentence)].join(" "),
    review({ plugins, error }) {
      if (isOnProbation && error?.includes("rolled back"))
        return { tone: "bad", text: `${subject} failed its probation: ${error}` };
      const live = plugins.find((it) => it.stage === stage && it.current.sha256 === sha256);
      return live || isOnProbation ? swapped(subject, answer, !live || live.probation_until_ms !== null) : null;
    },
  };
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
