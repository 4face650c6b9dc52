// A few live records, with what the plugin made of them.

import { button, h, reporter, show, table } from "./dom.js";
import { place, size, text } from "./format.js";

/** @param {import("./api.js").Routes} routes */
export function tapPanel(routes) {
  const [records, [news, report]] = [h("div"), reporter()];

  async function sample() {
    /** @type {Samples} */
    const { samples } = await routes.get("tap", { for: "5s", limit: "5" });
    const row = (/** @type {TappedRecord} */ it) => [
      h("span.name", place(it)),
      fields({ key: it.key, value: it.value }),
      outcome(it),
    ];
    show(
      records,
      samples.length > 0
        ? table(["|.wide", "Record|.half", "Tuples|.half"], samples.map(row))
        : h("p.muted", "No record came in 5 s."),
    );
    return "";
  }

  const heading = h(
    "div.heading",
    h("h2", "Live records"),
    button("Sample", () => report("Listening…", sample)),
  );
  return h("section.card.tap", heading, news, records);
}

/**
 * What a plugin made of one record.
 * @param {ShownOutcome} shown
 */
export function outcome(shown) {
  if ("omitted_bytes" in shown) return h("span.muted", `${size(shown.omitted_bytes)}, too large to show`);
  const { tuples, error } = shown;
  if (error) return h("pre.bad", error);
  if (tuples.length === 0) return h("span.muted", "filtered");
  return h("div", ...tuples.map((it) => fields(it.fields, it.stream === "default" ? undefined : it.stream)));
}

/**
 * @param {Record<string, unknown>} values
 * @param {string} [stream]
 */
function fields(values, stream) {
  const lines = Object.entries(values).map(([name, value]) => h("div", h("span.muted", `${name} `), text(value)));
  return h("pre", stream !== undefined && h("strong", stream), ...lines);
}
