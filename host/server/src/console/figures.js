// A pipeline's rate, lag and totals.

import { chart } from "./charts.js";
import { h, show } from "./dom.js";
import { size, whole } from "./format.js";
import { pointsOf } from "./series.js";

/** @returns {Panel} */
export function figuresPanel() {
  const element = h("div.stack.live");
  return {
    element,
    update(status) {
      const points = pointsOf(status);
      show(
        element,
        h("div.pair", chart("Records a second", points, "rate"), chart("Lag", points, "lag")),
        totals(status),
      );
    },
  };
}

/** @param {Status} status */
function totals({ live }) {
  const { totals, in_flight } = live ?? {};
  const figures = [
    ["Records in", whole(totals?.records_in)],
    ["Tuples out", whole(totals?.tuples_out)],
    ["Filtered", whole(totals?.filtered)],
    ["Failed attempts", whole(totals?.failed)],
    ["Given up", whole(totals?.given_up)],
    [in_flight?.bytes ? `In flight (${size(in_flight.bytes)})` : "In flight", whole(in_flight?.records)],
  ];
  return h("dl.card.figures", ...figures.map(([name, value]) => h("div", h("dt", name), h("dd.figure", value))));
}
