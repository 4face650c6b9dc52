// Finds the author's file and line for each line of the bundle.

import { SourceMap } from "node:module";
import { isAbsolute, relative, resolve } from "node:path";

/** @import { Places } from "../sdk/stack.js" */

/**
 * @param {string} path
 * @returns {string | undefined} Its name in the project, if the author wrote it.
 */
export function authorsFile(path) {
  const name = relative(".", path);
  return isAbsolute(path) && !/^sdk\/|(^|\/)node_modules\/|\0/.test(name) ? name : undefined;
}

/**
 * @param {any} chunk
 * @returns {Places}
 */
export function findPlaces({ code, map }) {
  const sourceMap = new SourceMap(JSON.parse(map.toString()));
  const files = new Map(map.sources.map((/** @type {string} */ source) => [source, authorsFile(resolve(source))]));
  /** @type {Places} */
  const places = {};
  for (const [line, text] of code.split("\n").entries()) {
    /** @type {[number, string][]} */
    const parts = [];
    // The bundler may join several of the author's lines into one.
    for (const { index: column } of text.matchAll(/\w+|\S/g)) {
      /** @type {any} */
      const entry = sourceMap.findEntry(line, column);
      if (entry.generatedLine !== line || !entry.originalSource) continue;
      const file = files.get(entry.originalSource);
      if (!file) break;
      const place = `${file}, line ${entry.originalLine + 1}`;
      if (parts.at(-1)?.[1] !== place) parts.push([column + 1, place]);
    }
    if (parts.length > 0) places[line + 1] = parts;
  }
  return places;
}
