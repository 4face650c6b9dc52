// Running dead letters again, after saying what that may overwrite.

import { Refusal } from "./api.js";
import { ask, input } from "./controls.js";
import { h } from "./dom.js";
import { count, sentence } from "./format.js";

/**
 * @param {DeadLetters} letters
 * @returns {Promise<Redrive | null>}
 */
export async function askToRedrive({ overview, has_state, redrive_warnings }) {
  const skips = input({ type: "checkbox" });
  skips.checked = redrive_warnings.length > 0;
  const isAgreed = await ask(
    `Redrive ${count(overview?.awaiting ?? 0, "record")}?`,
    "Redrive",
    h(
      "p",
      "Each goes through the deployed plugins to every sink, even one that took it before, and arrives after later records of its key. Letters that come before you answer go too.",
    ),
    has_state &&
      h("p.notice.warn", "The stages start with no state, and what they remember of these records is not kept."),
    ...redrive_warnings.map((warning) => h("p.notice.warn", sentence(warning))),
    h("label.choice", skips, "Skip superseded records, whose key has a later one in the source"),
  );
  return isAgreed ? { skip_superseded: skips.checked, state: has_state ? "empty" : null } : null;
}

/**
 * @param {Page["routes"]} routes
 * @param {Redrive} terms
 * @returns {Promise<News>}
 */
export async function redrive(routes, terms) {
  const options = { body: JSON.stringify(terms), needsPage: true };
  /** @type {Redriven} */
  const { error, delivered, superseded, warnings } = await routes
    .post("dead-letters/redrive", options)
    .catch((error) => {
      // A redrive that fell short still says how far it came.
      if (error instanceof Refusal && error.status === 422) return error.answer;
      throw error;
    });
  const sentences = [
    error === null ? "The redrive is done" : `The redrive fell short: ${error}`,
    `${count(delivered, "tuple")} delivered${superseded > 0 ? `, and ${count(superseded, "record")} passed over` : ""}`,
    ...warnings,
  ];
  return {
    tone: error !== null ? "bad" : warnings.length > 0 ? "warn" : "good",
    text: sentences.map(sentence).join(" "),
  };
}
