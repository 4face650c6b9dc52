// Buttons, fields and questions.

import { h, keyed, set } from "./dom.js";
import { whole } from "./format.js";

const VERBATIM = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };

/**
 * It ignores the second half of a double click, which may land on a button that the first half has just brought.
 * It does nothing either while its panel is busy, though unlike a disabled button it keeps the focus.
 * @param {string} label
 * @param {() => void} act
 * @param {string} [classes]
 */
export function button(label, act, classes = "") {
  const element = keyed(label, set(h(`button${classes}`, label), { type: "button" }));
  element.onclick = ({ detail, target }) => {
    const isBusy = target instanceof Element && target.closest('[aria-disabled="true"]');
    if (detail <= 1 && !isBusy) act();
  };
  return element;
}

/** @param {Record<string, string>} attributes */
export function input(attributes) {
  return set(document.createElement("input"), { ...VERBATIM, ...attributes });
}

/** @param {Record<string, string | number>} attributes */
export function textarea(attributes) {
  return set(document.createElement("textarea"), { ...VERBATIM, ...attributes });
}

/**
 * @param {string[]} choices
 * @param {string} [chosen]
 */
export function select(choices, chosen = choices[0]) {
  const element = document.createElement("select");
  element.append(...choices.map((choice) => h("option", choice)));
  element.value = chosen;
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return h("label", h("span.muted.small", label), set(control, { "aria-label": label }));
}

/**
 * Asks before a change. Enter and Escape both decline, and leaving the page leaves the question unanswered.
 * @param {string} question
 * @param {string} verb
 * @param {Child[]} details
 * @returns {Promise<boolean>}
 */
export function ask(question, verb, ...details) {
  const dialog = set(document.createElement("dialog"), { "aria-label": question });
  const cancel = button("Cancel", () => dialog.close());
  const agree = button(verb, () => dialog.close("yes"), ".primary");
  dialog.append(h("div.stack", h("h2", question), ...details, h("div.row.answers", cancel, agree)));
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
  cancel.focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/**
 * Cuts a list short, until its button is pressed.
 * @param {number} most
 * @param {string} nouns
 * @param {() => void} redraw
 * @returns {<T>(all: T[]) => [shown: T[], button: Child]}
 */
export function shortened(most, nouns, redraw) {
  let isWhole = false;
  const showAll = () => {
    isWhole = true;
    redraw();
  };
  return (all) => {
    if (isWhole || all.length <= most) return [all, null];
    return [all.slice(0, most), keyed("more", button(`Show all ${whole(all.length)} ${nouns}`, showAll))];
  };
}
