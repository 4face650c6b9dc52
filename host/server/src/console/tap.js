// A few live records, with what the stages made of them.

import { button } from "./controls.js";
import { h, show, table } from "./dom.js";
import { clock, place } from "./format.js";
import { outcomeOf, recordOf } from "./values.js";

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function tapPanel({ routes, reporter }) {
  const [heading, records] = [h("div.heading"), h("div.stack")];
  const news = reporter(heading);
  const element = h("section.card.tap", heading, news.element, records);
  const start = button("Sample", () => news.read("Listening…", sample));
  heading.append(h("h2", "Records"), start);

  async function sample() {
    show(records);
    /** @type {Samples} */
    const { samples } = await routes.get("tap", { query: { for: "5s", limit: 5 }, hasRecords: true });
    /** @type {(record: TappedRecord, index: number) => Row} */
    const row = (it, index) => [index, h("span.name", place(it)), recordOf(it), outcomeOf(it)];
    show(
      records,
      samples.length > 0 && table(["|.place", "Record|.half", "Tuples|.half"], samples.map(row)),
      h(
        "p.muted.small",
        `${samples.length > 0 ? "Sampled at" : "No record came in the 5 s before"} ${clock(Date.now())}.`,
      ),
    );
    return null;
  }

  return {
    element,
    update({ live, samples }, may) {
      element.hidden = !may.seeRecords || samples === false;
      start.toggleAttribute("disabled", !live);
    },
  };
}
