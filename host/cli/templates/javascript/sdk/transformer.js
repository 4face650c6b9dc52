// Exports the plugin's `transform`, for one record and for a batch, and its `configure` if it has one.

import "./globals.js";
import * as plugin from "../plugin.js";
import { transform } from "../plugin.js";
import { failure, refusal } from "./errors.js";
import { forgetMissing, NOT_ASYNC } from "./missing.js";
import { forgetNumbers, keepNumbers } from "./numbers.js";
import { Answer, Batch, LAYOUT_VERSION } from "./packed.js";
import { Record, state } from "./spout.js";
import { hostStore, noteRecord } from "./store.js";
import { tuples } from "./tuples.js";
import { bytes, plain, signed } from "./wire.js";

/** @import { Configure, Settings, Transform } from "./spout.js" */
/** @import { Streams, Tuple } from "./tuples.js" */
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

export const recordTransformer = {
  /** @param {[string, Variant][]} given */
  configure(given) {
    try {
      settings = plain(given);
      const declared = Object.entries(configure?.(settings) || { default: ["key", "value"] });
      streams = new Map(declared.map(([name, fields], index) => [name, { index, fields }]));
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
      return run(record, undefined);
    } catch (error) {
      throw failure(refusal(error));
    }
  },
};

export const packedTransformer = {
  layoutVersion: () => LAYOUT_VERSION,

  /** @param {Uint8Array} given */
  transformBatch(given) {
    const batch = new Batch(given);
    const answer = new Answer(given.length);
    for (let index = 0; answer.length <= batch.enough; index++) {
      const record = batch.next();
      if (!record) break;
      let made;
      try {
        made = run(record, index);
      } catch (error) {
        answer.refuse(refusal(error));
        break;
      }
      answer.addRecord(made);
    }
    return answer.finish();
  },
};

/**
 * @param {Record} record
 * @param {number | undefined} index Its place in its batch, if it came in one.
 * @returns {Tuple[]}
 */
function run(record, index) {
  noteRecord(index);
  forgetMissing();
  forgetNumbers();
  return tuples(/** @type {Transform<any, any>} */ (transform)(record, settings), record, streams);
}
