// Checks what `transform` returns, and makes of it the tuples of wit/plugin.wit. Both exports use them.

import { Missing, NOT_ASYNC } from "./missing.js";
import { Invalid, Output } from "./spout.js";
import { wired } from "./wire.js";

/** @import { Fields, Options, Record, Result } from "./spout.js" */
/** @import { Variant } from "./wire.js" */

/**
 * @typedef {Map<string, { index: number, fields: string[] }>} Streams
 * @typedef {{ name: string, value: Uint8Array | undefined }} Header
 * @typedef {object} Tuple An `output-tuple`, with its stream's place among those declared.
 * @property {string} streamName
 * @property {number} streamIndex
 * @property {Variant[]} values
 * @property {Header[] | undefined} headers
 * @property {[Hint, Variant][]} attributes
 * @typedef {"route" | "partition" | "timestamp"} Hint
 */

// The engine finds these sooner than it does globals.
const PlainObject = Object;
const ITERATOR = Symbol.iterator;
const { keys } = Object;

const utf8 = new TextEncoder();

/**
 * @param {Result} result
 * @param {Record} record
 * @param {Streams} streams
 * @returns {Tuple[]}
 */
export function tuples(result, record, streams) {
  if (result === null || result === undefined) return [];
  if (typeof result === "object" && Symbol.iterator in result) {
    return Array.from(/** @type {Iterable<Fields>} */ (result), (item) => tuple(item, record, streams));
  }
  return [tuple(result, record, streams)];
}

/**
 * @param {any} result
 * @returns {result is { key?: unknown, value: unknown }} Whether it is a plain object with just those fields.
 */
export function isPair(result) {
  if (result?.constructor !== PlainObject || ITERATOR in result) return false;
  const names = keys(result);
  return names.length === 2 ? names[0] === "key" && names[1] === "value" : names.length === 1 && names[0] === "value";
}

/**
 * @param {Fields | Output} item
 * @param {Record} record
 * @param {Streams} streams
 * @returns {Tuple}
 */
function tuple(item, record, streams) {
  if (item instanceof Promise) throw new Missing(`\`transform\` ${NOT_ASYNC}`);
  const options = item instanceof Output ? item.options : undefined;
  const streamName = options?.stream ?? "default";
  const stream = streams.get(streamName);
  if (!stream) throw new Invalid(`stream \`${streamName}\` was not declared: return it from \`configure\``);
  return {
    streamName,
    streamIndex: stream.index,
    values: values(streamName, stream.fields, item instanceof Output ? item.fields : item, record),
    headers: options?.headers?.map(header),
    attributes: options ? hints(options) : [],
  };
}

/**
 * This runs for every tuple, and the engine interprets it, so it makes no closure and no iterator.
 * @param {string} stream
 * @param {string[]} names
 * @param {Fields} fields
 * @param {Record} record
 * @returns {Variant[]}
 */
function values(stream, names, fields, record) {
  const given = Object.keys(fields ?? {});
  const values = [];
  let used = 0;
  for (let index = 0; index < names.length; index++) {
    const name = /** @type {string} */ (names[index]);
    if (given[used] === name || given.includes(name)) {
      used++;
      values.push(wired(fields[name]));
    } else if (name === "key") {
      values.push(wired(record.key));
    }
  }
  if (used !== given.length || values.length !== names.length) {
    throw new Invalid(`a tuple on stream \`${stream}\` must be an object with the fields ${names.join(", ")}`);
  }
  return values;
}

/**
 * @param {[string, unknown]} pair
 * @returns {Header}
 */
function header([name, given]) {
  const value = typeof given === "string" ? utf8.encode(given) : (given ?? undefined);
  if (typeof name === "string" && (value === undefined || value instanceof Uint8Array)) return { name, value };
  throw new Invalid("a header must be a name with a string, a Uint8Array or null");
}

/**
 * @param {Options} options
 * @returns {[Hint, Variant][]}
 */
function hints({ route, partition, timestamp }) {
  /** @type {[Hint, Variant][]} */
  const given = [
    ["route", wired(route)],
    ["partition", wired(partition)],
    ["timestamp", wired(timestamp instanceof Date ? timestamp.getTime() : timestamp)],
  ];
  return given.filter(([name, { tag }]) => {
    const [expected, called] = name === "route" ? ["text", "a string"] : ["integer", "an integer"];
    if (tag !== expected && tag !== "null") throw new Invalid(`a tuple's \`${name}\` must be ${called}`);
    return tag === expected;
  });
}
