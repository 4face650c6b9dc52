// The records that block their partitions, and the remedies for them.

import { bar } from "./charts.js";
import { ask, button, shortened } from "./controls.js";
import { h, keyed, show } from "./dom.js";
import { count, duration, place } from "./format.js";
import { newsWhile } from "./news.js";

const MOST_CARDS = 4;

/**
 * Whether its blocker is more than simply on its way.
 * @param {Partition} partition
 * @returns {partition is Partition & { blocker: Blocker }}
 */
export function isBlocked(partition) {
  return partition.blocker !== null && (partition.blocker.error !== null || partition.stalled);
}

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function blockersPanel({ routes, reporter, redraw }) {
  const cards = h("div.stack.live");
  const [news, shorten] = [reporter(cards), shortened(MOST_CARDS, "blocking records", redraw)];

  /** @type {Panel["update"]} */
  const update = ({ live, dead_letter }, may) => {
    const all = (live?.partitions ?? []).filter(isBlocked).sort((a, b) => Number(b.stalled) - Number(a.stalled));
    const [blocked, more] = shorten(all);
    const card = (/** @type {typeof all[number]} */ it) => {
      const { offset, summary, stage, error, explanation } = it.blocker;
      const record = { topic: it.topic, partition: it.partition, offset };
      const element = h(
        `article.card.blocker.${it.stalled ? "bad" : "warn"}`,
        h(
          "div.heading",
          h("h2", `${place(record)} ${summary}`),
          may.steer && error !== null && remedies(record, dead_letter),
        ),
        error !== null && h("pre", `${stage}: ${error}`),
        explanation !== null && h("pre", explanation),
        bar(it),
        h("p.muted.small", facts(it.blocker)),
      );
      return keyed(place(record), element);
    };
    show(cards, ...blocked.map(card), more);
  };

  /**
   * @param {Place} record
   * @param {string | null} letters
   */
  function remedies(record, letters) {
    /** @type {(remedy: Remedy, verb: string, effect: string) => () => void} */
    const giveUp = (remedy, verb, effect) => async () =>
      (await ask(`${verb} ${place(record)}?`, verb, h("p", effect))) && unstick(record, remedy);
    return h(
      "div.row",
      button("Retry now", () => unstick(record, "retry")),
      letters !== null &&
        button(
          "Dead-letter…",
          giveUp("dead-letter", "Dead-letter", `It goes to ${letters}, from where it can be redriven.`),
        ),
      button("Skip…", giveUp("skip", "Skip", "It is never tried again, and leaves no dead letter."), ".danger"),
    );
  }

  /**
   * @param {Place} record
   * @param {Remedy} remedy
   */
  function unstick(record, remedy) {
    news.change("Working…", async () => {
      /** @type {Unstuck} */
      const { committed } = await routes.post("unstick", { body: JSON.stringify({ ...record, remedy }) });
      return remedy === "retry" ? retrying(record) : givingUp(record, remedy, committed);
    });
  }

  return { element: h("section.stack.blockers", news.element, cards), update };
}

/**
 * @param {Place} record
 * @param {string} [sequel]
 * @returns {News}
 */
function retrying(record, sequel = "") {
  /** @param {Status} status */
  const isPassed = (status) => (partitionOf(status, record)?.commit_point ?? 0) > record.offset;
  return {
    tone: "",
    text: `Asked for another try of ${place(record)}.${sequel}`,
    review(status) {
      if (isPassed(status)) return newsWhile("good", `${place(record)} no longer blocks its partition.`, isPassed);
      if (!partitionOf(status, record)) return null;
      return retrying(record, status.paused ? " It waits until the pipeline is resumed." : " It has not gone through.");
    },
  };
}

/**
 * @param {Place} record
 * @param {Remedy} remedy
 * @param {boolean} isCommitted
 * @returns {News}
 */
function givingUp(record, remedy, isCommitted) {
  if (isCommitted)
    return { tone: "good", text: `${remedy === "skip" ? "Skipped" : "Dead-lettered"} ${place(record)}.` };
  return {
    tone: "warn",
    text: `Giving up ${place(record)} is not confirmed yet.`,
    review(status) {
      const partition = partitionOf(status, record);
      return partition ? givingUp(record, remedy, (partition.committed ?? 0) > record.offset) : null;
    },
  };
}

/**
 * @param {Status} status
 * @param {Place} record
 */
function partitionOf({ live }, { topic, partition }) {
  return live?.partitions.find((it) => it.topic === topic && it.partition === partition);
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
