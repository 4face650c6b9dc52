// Exports the plugin's `transform`, for one record and for a batch, and its `configure` if it has one.

import "./globals.js";
import * as plugin from "../plugin.js";
import { transform } from "../plugin.js";
import { addPair, addRecord, addRefusal, answered, closeAnswer, openAnswer } from "./answer.js";
import { failure, refusal } from "./errors.js";
import { forgetMissing, hasMetMissing, NOT_ASYNC } from "./missing.js";
import { forgetNumbers, hasRecentNumbers, keepNumbers } from "./numbers.js";
import { LAYOUT_VERSION, nextRecord, openBatch } from "./packed.js";
import { Record, state } from "./spout.js";
import { hostStore, noteRecord } from "./store.js";
import { isPair, tuples } from "./tuples.js";
import { bytes, plain, signed } from "./wire.js";

/** @import { Configure, Result, Settings, Transform } from "./spout.js" */
/** @import { Streams } from "./tuples.js" */
/** @import { Variant } from "./wire.js" */

/** @type {{ transform: unknown, configure?: Configure<any> }} */
const { configure } = plugin;
state.store = hostStore;

// This runs as the plugin is built.
for (const [name, exported] of Object.entries({ transform, configure })) {
  if (exported?.constructor.name.startsWith("Async")) throw new TypeError(`\`${name}\` ${NOT_ASYNC}`);
}

/** @type {Settings} */
let settings = {};
/** @type {Streams} */
let streams = new Map();
/** Whether the first stream is `default`, with the fields `key` and `value`. */
let hasPairs = false;

export const recordTransformer = {
  /** @param {[string, Variant][]} given */
  configure(given) {
    try {
      settings = plain(given);
      const declared = Object.entries(configure?.(settings) || { default: ["key", "value"] });
      streams = new Map(declared.map(([name, fields], index) => [name, { index, fields }]));
      hasPairs = JSON.stringify(declared[0]) === '["default",["key","value"]]';
      keepNumbers();
      return declared.map(([name, fields]) => ({ name, fields }));
    } catch (error) {
      throw failure(refusal(error).val);
    }
  },

  /** @param {any} given A `consumer-record`. */
  transform(given) {
    const record = new Record({
      topic: given.topic,
      partition: given.partition,
      offset: Number(given.offset),
      attempt: plain(given.attributes)["spout.attempt"] ?? 1,
      timestamp: given.timestamp === undefined ? null : Number(signed(given.timestamp)),
      key: bytes(given.key),
      value: bytes(given.value),
      headers: given.headers.map((/** @type {any} */ header) => [header.name, bytes(header.value)]),
    });
    try {
      return tuples(run(record, undefined), record, streams);
    } catch (error) {
      throw failure(refusal(error));
    }
  },
};

export const packedTransformer = {
  layoutVersion: () => LAYOUT_VERSION,

  /** @param {Uint8Array} given */
  transformBatch(given) {
    const enough = openBatch(given);
    openAnswer(given.length);
    for (let index = 0; answered <= enough; index++) {
      const record = nextRecord();
      if (!record) break;
      try {
        const result = run(record, index);
        if (hasPairs && isPair(result)) addPair("key" in result ? result.key : record.key, result.value);
        else addRecord(tuples(result, record, streams));
      } catch (error) {
        addRefusal(refusal(error));
        break;
      }
    }
    return closeAnswer();
  },
};

/**
 * @param {Record} record
 * @param {number | undefined} index Its place in its batch, if it came in one.
 * @returns {Result}
 */
function run(record, index) {
  noteRecord(index);
  if (hasMetMissing) forgetMissing();
  if (hasRecentNumbers) forgetNumbers();
  return /** @type {Transform<any, any>} */ (transform)(record, settings);
}
