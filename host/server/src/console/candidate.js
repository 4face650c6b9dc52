// The fields that choose a new version of a stage.

import { field, input, select, textarea } from "./controls.js";
import { h, keyed, set, show } from "./dom.js";

/** @param {() => void} onChange */
export function candidateForm(onChange) {
  const file = input({ type: "file", accept: ".wasm" });
  const program = input({ placeholder: "del(.card)" });
  const settings = textarea({ rows: 2, placeholder: "fields=email,phone" });
  // A pipeline that does not run lists no stages, so one that was never seen running takes a name.
  const [listed, typed] = [select([]), input({ placeholder: "if there are several" })];
  const [listedField, typedField] = [field("Stage", listed), field("Stage's name", typed)];
  file.onchange = () => Object.assign(program, { value: "" });
  program.oninput = () => Object.assign(file, { value: "" });
  const element = h(
    "div.stack",
    h("div.row.fields", field("New version", file), field("Or a jq program", program), listedField, typedField),
    field("Settings to change, one NAME=VALUE a line", settings),
  );
  element.oninput = element.onchange = onChange;

  const stage = () => (listed.length > 0 ? listed.value : typed.value.trim());
  const pairs = () => settings.value.split("\n").filter((line) => line.trim() !== "");

  /** What is chosen, in words, or "" for nothing. */
  function subject() {
    const plugin = program.value.trim() ? `the jq program ${program.value.trim()}` : file.files?.[0]?.name;
    return plugin ? [plugin, ...(pairs().length > 0 ? ["with", pairs().join(", ")] : [])].join(" ") : "";
  }

  /** It differs for another stage, and for a file of the same name that was built again. */
  function fingerprint() {
    return subject() && JSON.stringify([subject(), stage(), file.files?.[0]?.lastModified]);
  }

  /** @returns {Promise<import("./api.js").Options>} */
  async function read() {
    const query = { stage: stage() || null, set: pairs() };
    if (program.value.trim()) return { query: { ...query, jq: program.value } };
    const chosen = file.files?.[0];
    if (!chosen) throw new Error("Choose a .wasm file first, or write a jq program.");
    const body = await chosen.arrayBuffer().catch(() => {
      file.value = "";
      throw new Error(`${chosen.name} has changed or gone since it was chosen, so nothing was sent. Choose it again.`);
    });
    return { query: { ...query, plugin: chosen.name }, body };
  }

  /**
   * The chosen stage stays chosen, even if the pipeline loses it.
   * @param {Status} status
   */
  function update({ plugins, live }) {
    if (live) {
      const loaded = plugins.filter((plugin) => plugin.current.sha256 !== null);
      // With no stage named, a transformer becomes the stage of a pipeline that has none.
      const hasStage = loaded.some((plugin) => plugin.kind === "transformer");
      const [names, chosen] = [[...(hasStage ? [] : [""]), ...loaded.map((plugin) => plugin.stage)], stage()];
      /** @type {(value: string, label: string) => HTMLElement} */
      const option = (value, label) => keyed(value, set(h("option", label), { value }));
      const gone = chosen !== "" && !names.includes(chosen) && option(chosen, `${chosen} (not in the pipeline)`);
      show(listed, ...names.map((name) => option(name, name || "a new stage")), gone);
      if (chosen !== "") listed.value = chosen;
    }
    [listedField.hidden, typedField.hidden] = [listed.length === 0, listed.length > 0];
  }

  return { element, subject, fingerprint, read, update };
}
