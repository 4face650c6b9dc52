// Exports `transform`, and `configure` if there is one, from plugin.js.

// @ts-expect-error The component's world provides this module.
import * as store from "spout:state/store@1.0.0";
import * as plugin from "../plugin.js";
import { transform } from "../plugin.js";
import { Hold, Invalid, Output, Record, Retry, state } from "./spout.js";
import { bytes, describe, failure, plain, wired } from "./wire.js";

/** @import { Configure, Fields, Result, Settings } from "./spout.js" */
/** @import { Variant } from "./wire.js" */

/** @type {{ transform: unknown, configure?: Configure }} */
const { configure } = plugin;
const utf8 = new TextEncoder();
state.store = store;

/** @type {Settings} */
let settings = {};
let streams = new Map([["default", ["key", "value"]]]);

export const recordTransformer = {
  /** @param {[string, Variant][]} given */
  configure(given) {
    try {
      settings = plain(given);
      const declared = configure?.(settings);
      streams = declared ? new Map(Object.entries(declared)) : streams;
      return Array.from(streams, ([name, fields]) => ({ name, fields }));
    } catch (error) {
      throw failure(describe(error));
    }
  },

  /** @param {any} given A `consumer-record`. */
  transform(given) {
    const record = new Record({
      topic: given.topic,
      partition: given.partition,
      offset: Number(given.offset),
      attempt: plain(given.attributes)["spout.attempt"] ?? 1,
      timestamp: given.timestamp === undefined ? null : Number(given.timestamp),
      key: bytes(given.key),
      value: bytes(given.value),
      headers: given.headers.map((/** @type {any} */ header) => [header.name, bytes(header.value)]),
    });
    try {
      return outputs(transform(record, settings)).map((output) => wiredTuple(output, record));
    } catch (error) {
      // The engine throws this string. A trap gets a fresh instance, so a leak costs no record.
      if (error === "out of memory") throw new Error(error);
      const tag = error instanceof Retry ? "retry" : error instanceof Hold ? "hold" : "invalid";
      throw failure({ tag, val: describe(error) });
    }
  },
};

/**
 * @param {Result} result
 * @returns {Output[]}
 */
function outputs(result) {
  if (result === null || result === undefined) return [];
  if (result instanceof Promise) throw new Invalid("`transform` cannot be async");
  /** @type {any} */
  const items = typeof result === "object" && Symbol.iterator in result ? result : [result];
  return Array.from(items, (/** @type {Fields | Output} */ item) => (item instanceof Output ? item : new Output(item)));
}

/**
 * @param {Output} output
 * @param {Record} record
 */
function wiredTuple({ fields, options: { stream = "default", headers, route, partition, timestamp } }, record) {
  const hints = Object.entries({ route, partition, timestamp }).filter(([, hint]) => hint !== undefined);
  return {
    streamName: stream,
    values: values(stream, fields, record),
    headers: headers?.map(([name, it]) => ({
      name,
      value: typeof it === "string" ? utf8.encode(it) : (it ?? undefined),
    })),
    attributes: hints.map(([name, hint]) => [name, wired(hint)]),
  };
}

/**
 * @param {string} stream
 * @param {Fields} fields
 * @param {Record} record
 * @returns {Variant[]}
 */
function values(stream, fields, record) {
  const names = streams.get(stream);
  if (!names) throw new Invalid(`stream \`${stream}\` was not declared: return it from \`configure\``);
  const given = Object.keys(fields ?? {});
  if (given.some((name) => !names.includes(name)) || names.some((name) => name !== "key" && !given.includes(name))) {
    throw new Invalid(`a tuple on stream \`${stream}\` must be an object with the fields ${names.join(", ")}`);
  }
  return names.map((name) => wired(given.includes(name) ? fields[name] : record.key));
}
