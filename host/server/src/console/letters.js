// A pipeline's dead letters. Listing them reads their whole topic, so that is done only when asked for.

import { button, shortened } from "./controls.js";
import { h, show, table } from "./dom.js";
import { count, moment, place, whole } from "./format.js";
import { askToRedrive, redrive } from "./redrive.js";
import { recordOf } from "./values.js";

const MOST_GROUPS = 10;
const LETTERS_AT_ONCE = 20;

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function lettersPanel({ routes, reporter, redraw }) {
  const [heading, summary, list, actions] = [h("div.heading"), h("div.stack"), h("div.stack"), h("div.row")];
  const card = h("section.card.letters");
  const [reading, outcome] = [reporter(card), reporter(card)];
  const shorten = shortened(MOST_GROUPS, "errors", redraw);
  /** @type {{ answer: DeadLetters, time: number, givenUp: number } | null} */
  let known = null;
  /** @type {Letter[]} */
  let letters = [];
  /** @type {string | null} */
  let next = "";
  let [givenUp, hasAsked] = [0, false];

  async function survey() {
    const before = givenUp;
    // The old counts may be wrong by now, as after a redrive.
    [known, letters, next] = [null, [], ""];
    show(list);
    redraw();
    known = { answer: await routes.get("dead-letters", { isSlow: true }), time: Date.now(), givenUp: before };
    redraw();
    return null;
  }

  async function readMore() {
    /** @type {DeadLetters} */
    const answer = await routes.get("dead-letters", {
      query: { letters: LETTERS_AT_ONCE, after: next },
      isSlow: true,
      hasRecords: true,
    });
    [letters, next] = [[...letters, ...answer.letters], answer.next];
    show(list, table(["|.place", "Record|.half", "Why|.half"], letters.map(row)));
    redraw();
    return null;
  }

  const refresh = () => reading.read("Reading the dead letters…", survey);

  async function confirmAndRedrive() {
    outcome.tell(null);
    await refresh();
    const terms = known?.answer.overview?.awaiting ? await askToRedrive(known.answer) : null;
    if (!terms) return;
    await outcome.change("Redriving… It stops if you close or reload this page.", () => redrive(routes, terms));
    await refresh();
  }

  /** @type {Panel["update"]} */
  const update = ({ live, dead_letter, samples }, may) => {
    givenUp = live?.totals.given_up ?? givenUp;
    const overview = known?.answer.overview;
    const isOffered = may.redrive && Boolean(overview?.awaiting);
    const buttons = h(
      "div.row",
      button("Read again", refresh),
      isOffered && button("Redrive…", confirmAndRedrive, ".primary"),
    );
    show(heading, h("h2", "Dead letters", h("span.muted", ` in ${dead_letter}`)), buttons);
    const hasMore = Boolean(overview?.total) && next !== null && samples !== false;
    show(
      actions,
      hasMore &&
        button(letters.length > 0 ? "Show more" : "Show the records", () => reading.read("Reading…", readMore)),
    );
    if (!known || !overview) return show(summary);
    const [groups, more] = shorten(overview.groups);
    show(
      summary,
      givenUp > known.givenUp && h("p.notice.warn", "More records have been given up since this was read."),
      h("p", tally(overview), h("span.muted", ` Read at ${moment(known.time)}.`)),
      groups.length > 0 && table(["Error|.subject", "Records|.number", "Not redriven|.number"], groups.map(group)),
      more,
    );
  };

  async function load() {
    if (hasAsked) return;
    hasAsked = true;
    await refresh();
  }

  card.append(heading, outcome.element, reading.element, summary, list, actions);
  return { element: card, update, load };
}

/** @param {LetterOverview} overview */
function tally({ total, awaiting, others, unreadable }) {
  const sentences = [
    total > 0 ? `${count(total, "record")}, ${whole(awaiting)} not yet redriven.` : "There are none.",
    others > 0 && `Left out: ${count(others, "letter")} of other pipelines.`,
    unreadable > 0 && `Not readable as letters: ${count(unreadable, "record")}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/**
 * @param {LetterGroup} group
 * @returns {Row}
 */
function group({ heading, count, awaiting, examples }) {
  const places = [...examples.map(place), ...(count > examples.length ? ["…"] : [])].join(", ");
  return [heading, h("div", h("div", heading), h("div.muted.small.wide", places)), whole(count), whole(awaiting)];
}

/**
 * @param {Letter} letter
 * @param {number} index
 * @returns {Row}
 */
function row(letter, index) {
  const { stage, error, explanation, attempts, payload, redriven } = letter;
  return [
    index,
    h("div", h("div.name", place(letter)), redriven && h("span.badge", "redriven")),
    // Its null key and value would look like a tombstone.
    payload ? recordOf(letter) : h("span.muted", "The letter does not hold the record."),
    h(
      "div",
      h("pre", `${stage}: ${error}`),
      explanation && h("pre", explanation),
      h("p.muted.small", count(attempts, "attempt")),
    ),
  ];
}
