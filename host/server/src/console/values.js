// Keys, values and tuples, shown so that no two different ones look alike.

import { h } from "./dom.js";
import { count, size, whole } from "./format.js";
import { Exact } from "./json.js";

const MOST_CHARACTERS = 65_536;
const MOST_BYTES = 1024;
const CONTROL = /[^\P{Cc}\t\n\r]/gu;

/** @typedef {[name: string, value: unknown]} Part */

/**
 * A record's key, value and headers.
 * @param {Pick<TappedRecord, "key" | "value" | "headers">} record
 */
export function recordOf({ key, value, headers }) {
  return h("pre", ...[...Object.entries({ key, value }), ...headerParts(headers)].map((part) => line(part)));
}

/**
 * What the stages made of one record. The parts in which `other` differs are marked.
 * @param {ShownOutcome} shown
 * @param {ShownOutcome} [other]
 */
export function outcomeOf(shown, other) {
  if ("omitted_bytes" in shown) return h("span.muted", `${size(shown.omitted_bytes)}, too large to show`);
  if (shown.error) return h("pre.bad", shown.error);
  if (shown.tuples.length === 0) return h("span.muted", "filtered");
  const others = other && "tuples" in other ? other.tuples : [];
  const tuples = shown.tuples.map((tuple, index) => {
    const known = others[index] && new Set(partsOf(others[index]).map((part) => JSON.stringify(part)));
    return h("pre", ...partsOf(tuple).map((part) => line(part, known && !known.has(JSON.stringify(part)))));
  });
  return h("div.tuples", ...tuples);
}

/**
 * @param {Tuple} tuple
 * @returns {Part[]}
 */
function partsOf({ stream, fields, headers, route, partition, timestamp }) {
  const attributes = Object.entries({ stream: stream === "default" ? undefined : stream, route, partition, timestamp });
  const given = attributes.filter(([, value]) => value !== undefined);
  return [...Object.entries(fields), ...headerParts(headers), ...given.map(([name, value]) => part(`@${name}`, value))];
}

/** @param {Part[]} headers */
function headerParts(headers) {
  return headers.map(([name, value]) => part(`header ${name}`, value));
}

/** @type {(name: string, value: unknown) => Part} */
const part = (name, value) => [name, value];

/**
 * @param {Part} part
 * @param {boolean} [differs]
 */
function line([name, value], differs) {
  const shown = value === null ? [tag(name === "value" ? "null, a tombstone" : "null")] : shownValue(value);
  return h(differs ? "div.differs" : "div", h("bdi.muted", name), " ", ...shown);
}

/**
 * Text stands alone, and all else has a tag.
 * @param {unknown} value
 * @returns {Child[]}
 */
function shownValue(value) {
  if (value === "") return [tag("empty")];
  if (typeof value === "string") {
    // Small binary numbers are valid UTF-8, so the server sends them as text.
    const isBinary = (value.match(CONTROL)?.length ?? 0) * 4 >= value.length;
    return isBinary ? hex(new TextEncoder().encode(value)) : cut(value);
  }
  const bytes = bytesOf(value);
  if (bytes) return hex(bytes);
  const kind = value instanceof Exact ? "number" : typeof value === "object" ? "JSON" : typeof value;
  return [...cut(JSON.stringify(value)), " ", tag(kind)];
}

/**
 * The bytes of `{"base64": "..."}`.
 * @param {unknown} value
 */
function bytesOf(value) {
  const [first, ...others] = Object.entries(value ?? {});
  if (first?.[0] !== "base64" || typeof first[1] !== "string" || others.length > 0) return null;
  try {
    return Uint8Array.from(atob(first[1]), (character) => character.charCodeAt(0));
  } catch {
    return null;
  }
}

/** @param {Uint8Array} bytes */
function hex(bytes) {
  const digits = [...bytes.subarray(0, MOST_BYTES)].map((byte) => byte.toString(16).padStart(2, "0"));
  return [digits.join(" "), bytes.length > MOST_BYTES ? " … " : " ", tag(count(bytes.length, "byte"))];
}

/** @param {string} text */
function cut(text) {
  const more = text.length - MOST_CHARACTERS;
  return [h("bdi", text.slice(0, MOST_CHARACTERS)), more > 0 && tag(`and ${whole(more)} more characters`)];
}

/** @param {string} text */
function tag(text) {
  return h("span.tag", text);
}
