// Converts between plain values and those of wit/plugin.wit.

import { Hold, Invalid, Retry } from "./spout.js";

/** @typedef {{ tag: string, val?: any }} Variant */

/**
 * @param {[string, Variant][]} named Settings or attributes.
 * @returns {import("./spout.js").Settings}
 */
export function plain(named) {
  return Object.fromEntries(
    named.map(([name, { tag, val = null }]) => {
      if (tag === "bytes") return [name, bytes(val)];
      const isNumber = tag === "integer" && Number.isSafeInteger(Number(val));
      return [name, tag === "json" ? JSON.parse(val) : isNumber ? Number(val) : val];
    }),
  );
}

/**
 * The host's arrays come from another realm, where `instanceof Uint8Array` fails.
 * @param {Uint8Array | undefined} given
 * @returns {Uint8Array | null}
 */
export function bytes(given) {
  return given ? new Uint8Array(given) : null;
}

/**
 * @param {unknown} value
 * @returns {Variant} It as a field.
 */
export function wired(value) {
  if (value === null || value === undefined) return { tag: "null" };
  if (value instanceof Uint8Array) return { tag: "bytes", val: value };
  switch (typeof value) {
    case "string":
      return { tag: "text", val: value };
    case "boolean":
      return { tag: "boolean", val: value };
    case "bigint":
      return BigInt.asIntN(64, value) === value ? { tag: "integer", val: value } : { tag: "json", val: `${value}` };
    case "number":
      return Number.isSafeInteger(value) ? { tag: "integer", val: BigInt(value) } : { tag: "float", val: value };
    default:
      return { tag: "json", val: JSON.stringify(value) ?? "null" };
  }
}

/**
 * @param {unknown} error
 * @returns {string} Its message. One that the plugin did not mean also gets its type.
 */
export function describe(error) {
  return error instanceof Invalid || error instanceof Retry || error instanceof Hold ? error.message : String(error);
}

/**
 * @param {Variant | string} payload
 * @returns {Error} What an export throws to return `payload` as its error.
 */
export function failure(payload) {
  return Object.assign(new Error(), { payload });
}
