// Rewrites jco's errors so that they name the author's files, and leave out jco's own.

import { findMissing } from "../sdk/missing.js";
import { authorsPlace } from "../sdk/stack.js";
import { authorsFile } from "./places.js";

/** @import { Places } from "../sdk/stack.js" */

/**
 * @param {Error & { errors?: any[] }} error
 * @param {Places} places
 * @returns {string}
 */
export function report(error, places) {
  if (error.errors) return error.errors.map(bundlersError).join("\n");
  const [, thrown] = error.message.split("Exception while evaluating top-level script\n");
  return thrown ? startError(thrown, places) : error.message;
}

/**
 * @param {{ message: string, id?: string, loc?: { file?: string, line: number } }} error
 * @returns {string}
 */
function bundlersError({ message, id, loc }) {
  const file = authorsFile(loc?.file ?? id ?? "");
  // The bundler's paths start from `sdk/`.
  const [first, ...rest] = message.replace(/(?<=\[ | in |- | by ")\.\.\//g, "").split("\n");
  return [file && loc ? `${first} (${file}, line ${loc.line})` : first, ...rest].join("\n").trimEnd();
}

/**
 * @param {string} printed What the engine said of an error in the code that runs as the plugin is built.
 * @param {Places} places
 * @returns {string}
 */
function startError(printed, places) {
  const [first = ""] = printed.split("\n");
  const said = first.replace(/^\S+:\d+:\d+ /, "");
  const [type, ...rest] = said.split(": ");
  const known = [ReferenceError, SyntaxError, TypeError].find(({ name }) => name === type) ?? Error;
  const message = findMissing(new known(rest.join(": ")))?.message ?? said;
  return message + authorsPlace(printed, places);
}
