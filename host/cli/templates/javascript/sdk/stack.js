// Finds the author's line in the engine's stack trace, which has those of the bundle.

/**
 * @typedef {{ [line: string]: [number, string][] }} Places For each line of the bundle that is the author's, the columns
 * at which its parts start, and where each part came from. Both count from 1.
 */

/**
 * @param {string} stack
 * @param {Places} places
 * @returns {string} The innermost of the author's lines in it, in brackets after a space, or else nothing.
 */
export function authorsPlace(stack, places) {
  for (const [, line = "", column] of stack.matchAll(/\b(?:transformer|provider)\.js:(\d+):(\d+)/g)) {
    const part = places[line]?.findLast(([start], index) => index === 0 || start <= Number(column));
    if (part) return ` (${part[1]})`;
  }
  return "";
}
