// Turns what a plugin throws into the errors of wit/plugin.wit.

import { findMissing } from "./missing.js";
import { Hold, Invalid, Retry } from "./spout.js";
import { authorsPlace } from "./stack.js";

/** @typedef {{ tag: "invalid" | "retry" | "hold", val: string }} Refusal */

/**
 * @param {unknown} error
 * @returns {Refusal} An error that the plugin did not mean also gets its type and its place.
 */
export function refusal(error) {
  // The engine throws this string. A trap gets a fresh instance, so a leak costs no record.
  if (error === "out of memory") throw new Error(error);
  const missing = findMissing(error);
  if (missing) return { tag: "hold", val: missing.message + place(missing.cause) };
  if (error instanceof Retry) return { tag: "retry", val: error.message };
  if (error instanceof Hold) return { tag: "hold", val: error.message };
  return { tag: "invalid", val: error instanceof Invalid ? error.message : String(error) + place(error) };
}

/**
 * @param {Refusal | string} payload
 * @returns {Error} What an export throws to return `payload` as its error.
 */
export function failure(payload) {
  return Object.assign(new Error(), { payload });
}

/** @param {unknown} error */
function place(error) {
  // `spout plugin build` puts this table in the bundle.
  return error instanceof Error ? authorsPlace(String(error.stack), Reflect.get(globalThis, "spoutPlaces") ?? {}) : "";
}
