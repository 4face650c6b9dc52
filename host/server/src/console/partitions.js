// Where each partition stands, and the records that block them.

import { bar } from "./charts.js";
import { button, h, show, table } from "./dom.js";
import { count, duration, place, whole } from "./format.js";

const MOST_ROWS = 48;
const MOST_BLOCKERS = 4;
const KINDS = ["committed", "settled", "in-flight", "stuck", "unread"];
const TITLES = [
  "Partition",
  "Offsets|.grow",
  "Committed|.number.wide",
  "Position|.number.wide",
  "End|.number.wide",
  "Lag|.number",
];

/** @typedef {(place: Place, remedy: string, done: string) => void} Unstick */

export function partitionsPanel() {
  const element = h("section.card");
  let most = MOST_ROWS;

  /** @param {Status} status */
  function update(status) {
    const partitions = status.live?.partitions ?? [];
    const legend = KINDS.map((kind) => h("span", h(`i.swatch.${kind}`), kind.replace("-", " ")));
    const showAll = () => {
      most = Number.POSITIVE_INFINITY;
      update(status);
    };
    show(
      element,
      h("div.heading", h("h2", "Partitions"), h("div.row.muted.small", ...legend)),
      partitions.length > 0 ? table(TITLES, partitions.slice(0, most).map(row)) : h("p.muted", "None is read here."),
      partitions.length > most && button(`Show all ${whole(partitions.length)}`, showAll),
    );
  }

  return { element, update };
}

/**
 * A card for each of the records that have waited longest, unless they are simply on their way.
 * @param {Status} status
 * @param {Unstick} unstick
 */
export function blockers({ live, dead_letter }, unstick) {
  const stuck = (live?.partitions ?? []).flatMap(({ blocker, ...it }) =>
    blocker && (blocker.error || it.stalled) ? [{ ...it, blocker }] : [],
  );
  stuck.sort((a, b) => Number(b.stalled) - Number(a.stalled));
  const cards = stuck.slice(0, MOST_BLOCKERS).map(({ topic, partition, stalled, blocker }) => {
    const record = { topic, partition, offset: blocker.offset };
    return h(
      stalled ? "section.card.blocker.bad" : "section.card.blocker.warn",
      h("div.heading", h("h2", `${place(record)} ${blocker.summary}`), blocker.error !== null && remedies(record)),
      blocker.error !== null && h("pre", `${blocker.stage}: ${blocker.error}`),
      blocker.explanation !== null && h("pre", blocker.explanation),
      h("p.muted.small", facts(blocker)),
    );
  });
  const more = stuck.length - cards.length;
  return [...cards, more > 0 && h("p.muted", `And ${count(more, "more partition")}: see the bars below.`)];

  /** @param {Place} record */
  function remedies(record) {
    const name = place(record);
    /** @type {(question: string, remedy: string, done: string) => () => void} */
    const ask = (question, remedy, done) => () => confirm(question) && unstick(record, remedy, done);
    return h(
      "div.row",
      button("Retry now", () => unstick(record, "retry", `Retrying ${name}.`)),
      dead_letter !== null &&
        button("Dead-letter", ask(`Send ${name} to ${dead_letter}?`, "dead-letter", `Dead-lettered ${name}.`)),
      button("Skip", ask(`Skip ${name}? It will never be delivered.`, "skip", `Skipped ${name}.`), ".danger"),
    );
  }
}

/** @param {Blocker} blocker */
function facts({ waited_seconds, attempts, retry_in_seconds, settled_behind }) {
  const facts = [
    `Waiting for ${duration(waited_seconds)}`,
    count(attempts, "failed attempt"),
    retry_in_seconds !== null && `next try in ${duration(retry_in_seconds)}`,
    `${count(settled_behind, "finished offset")} behind it`,
  ];
  return facts.filter(Boolean).join(" · ");
}

/** @param {Partition} it */
function row(it) {
  const note = it.paused ? " paused" : it.state?.restoring && " restoring";
  const name = h("span.name", `${it.topic}/${it.partition}`, !!note && h("span.muted", note));
  return [name, bar(it), ...[it.committed, it.position, it.end, it.lag].map(whole)];
}
