// Converts between plain values and those of wit/plugin.wit.

import { originalInteger, parseJson, toJson } from "./numbers.js";

/** @typedef {{ tag: string, val?: any }} Variant */

/**
 * @param {[string, Variant][]} named Settings or attributes.
 * @returns {import("./spout.js").Settings}
 */
export function plain(named) {
  return Object.fromEntries(
    named.map(([name, { tag, val = null }]) => {
      if (tag === "bytes") return [name, bytes(val)];
      if (tag !== "integer") return [name, tag === "json" ? parseJson(val) : val];
      const integer = signed(val);
      return [name, Number.isSafeInteger(Number(integer)) ? Number(integer) : integer];
    }),
  );
}

/**
 * jco's bindings read an `s64` as if it had no sign.
 * @param {bigint} given
 */
export function signed(given) {
  return BigInt.asIntN(64, given);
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
  if (typeof value === "string") return { tag: "text", val: value };
  if (value === null || value === undefined) return { tag: "null" };
  if (value instanceof Uint8Array) return { tag: "bytes", val: value };
  if (value instanceof Date) return wired(value.toJSON());
  switch (typeof value) {
    case "boolean":
      return { tag: "boolean", val: value };
    case "bigint":
      return signed(value) === value ? { tag: "integer", val: value } : { tag: "json", val: `${value}` };
    case "number": {
      const integer = Number.isSafeInteger(value) ? BigInt(value) : originalInteger(value);
      return integer === undefined ? { tag: "float", val: value } : wired(integer);
    }
    default:
      return { tag: "json", val: toJson(value) ?? "null" };
  }
}
