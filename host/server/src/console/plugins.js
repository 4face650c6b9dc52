// Plugin versions: choosing a candidate, rehearsing it, swapping it in, and rolling back.

import { button, h, reporter, set, show, table } from "./dom.js";
import { clock, count, duration, place, size, whole } from "./format.js";
import { outcome } from "./tap.js";

const TITLES = [
  "Stage",
  "Version",
  "Since|.wide",
  "Previous",
  "Time|.number.wide",
  "Memory|.number.wide",
  "Traps|.number.wide",
];

/**
 * @param {import("./api.js").Routes} routes
 * @param {() => Promise<void>} refresh
 */
export function pluginsPanel(routes, refresh) {
  const [versions, result, [news, report]] = [h("div"), h("div.stack"), reporter()];
  const file = Object.assign(document.createElement("input"), { type: "file", accept: ".wasm" });
  const program = Object.assign(document.createElement("input"), { placeholder: "del(.card)", spellcheck: false });
  const [stage, length, probation] = [select([]), select(["2s", "10s", "30s", "2m"]), select(["none", "1m", "10m"])];
  const form = document.createElement("fieldset");
  const rollBack = button("Roll back", () => work("Rolling back…", () => change("rollback", "Rolled back.")));
  length.value = "10s";
  file.addEventListener("change", () => Object.assign(program, { value: "" }));
  program.addEventListener("input", () => Object.assign(file, { value: "" }));
  form.append(
    h("div.row", label("New version", file), label("Or a jq program", program), label("Stage", stage)),
    h(
      "div.row",
      label("Rehearse for", length),
      button("Rehearse", () => work(`Rehearsing for ${length.value}…`, rehearse)),
    ),
    h(
      "div.row",
      label("Probation", probation),
      button("Swap", () => work("Swapping…", swap), ".primary"),
      rollBack,
    ),
  );

  /** @type {(doing: string, action: () => Promise<string>) => Promise<void>} */
  async function work(doing, action) {
    form.disabled = true;
    show(result);
    await report(doing, action);
    form.disabled = false;
  }

  /** @returns {{ name: string, query: Record<string, string>, body?: File }} */
  function candidate() {
    if (program.value.trim()) return { name: "the jq program", query: { stage: stage.value, jq: program.value } };
    const body = file.files?.[0];
    if (!body) throw new Error("Choose a .wasm file first, or write a jq program.");
    return { name: body.name, query: { stage: stage.value, plugin: body.name }, body };
  }

  async function rehearse() {
    const { query, body } = candidate();
    show(result, ...rehearsal(await routes.post("rehearse", { ...query, for: length.value }, body)));
    return "";
  }

  function swap() {
    const { name, query, body } = candidate();
    const terms = { probation: probation.selectedIndex > 0 ? probation.value : "" };
    return change("swap", `Swapped in ${name}.`, { ...query, ...terms }, body);
  }

  /** @type {(route: string, done: string, query?: Record<string, string>, body?: File) => Promise<string>} */
  async function change(route, done, query, body) {
    await routes.post(route, query, body);
    await refresh();
    return done;
  }

  /** @param {Status} status */
  function update({ plugins, live }) {
    const loaded = plugins.filter((plugin) => plugin.current.sha256 !== null);
    show(versions, loaded.length > 0 ? table(TITLES, loaded.map(row)) : h("p.muted", "No plugin is running."));
    // With no stage named, a transformer becomes the stage of a pipeline that has none.
    const hasStage = loaded.some((plugin) => plugin.kind === "transformer");
    const names = loaded.map((plugin) => h("option", plugin.stage));
    show(stage, ...(hasStage ? [] : [set(h("option", "a new stage"), { value: "" })]), ...names);
    form.hidden = !live;
  }

  return { element: h("section.card.plugins", h("h2", "Plugins"), versions, form, news, result), update };
}

/** @param {Versions} versions */
function row({ stage, current, previous, probation_until_ms, usage }) {
  /** @param {Version | null} version */
  const digest = (version) =>
    set(h("code", version ? (version.sha256?.slice(0, 12) ?? "no stage") : "–"), { title: version?.sha256 ?? "" });
  const trial = probation_until_ms !== null && h("span.badge.warn", `on probation until ${clock(probation_until_ms)}`);
  return [
    stage,
    h("div.row.current", digest(current), trial),
    `${duration(Math.round((Date.now() - current.since_ms) / 1000))} ago`,
    digest(previous),
    duration(usage.cpu_seconds),
    size(usage.memory),
    whole(usage.traps),
  ];
}

/** @param {Rehearsal} report */
function rehearsal({ records, same, changed, failing, fixed, live, candidate, samples }) {
  if (records === 0) return [h("p.notice.warn", "No record came during the rehearsal, so nothing was compared.")];
  /** @param {Cost} cost */
  const cost = (cost) => `${cost.micros_per_record.toFixed(2)} µs a record, ${size(cost.memory)}`;
  const tally = `${whole(same)} the same, ${whole(changed)} changed, ${whole(failing)} failing, ${whole(fixed)} fixed`;
  const differences = samples.map((it) => [h("span.name", place(it)), outcome(it.live), outcome(it.candidate)]);
  return [
    h(failing > 0 ? "p.notice.bad" : "p.notice.good", `Rehearsed ${count(records, "record")}: ${tally}.`),
    table(["|.wide", "Live|.half", "Candidate|.half"], [["Cost", cost(live), cost(candidate)], ...differences]),
  ];
}

/** @param {string[]} choices */
function select(choices) {
  const element = document.createElement("select");
  element.append(...choices.map((choice) => h("option", choice)));
  return element;
}

/**
 * @param {string} text
 * @param {HTMLElement} control
 */
function label(text, control) {
  return h("label", h("span.muted.small", text), control);
}
