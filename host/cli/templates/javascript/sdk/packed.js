// Reads a batch in version 1 of Spout's packed layout. Every number is little-endian.
//
// The engine only interprets, so each call and each property costs as much as parsing 20 bytes of JSON. That is why this
// file and answer.js keep their place in variables, and why their busiest functions call few others.

import { Record } from "./spout.js";

export const LAYOUT_VERSION = 1;

/** Stands for the length of a key or value that is missing. */
export const ABSENT = 0xffffffff;

const NO_TIMESTAMP = -(2n ** 63n);
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const recordPrototype = Record.prototype;
const toNumber = Number;

let batch = new Uint8Array();
let reader = new DataView(batch.buffer);
let position = 0;
let batchEnd = 0;
let topic = "";
let partition = 0;
let attempt = 1;

/**
 * @param {Uint8Array} given
 * @returns {number} The answer ends with the record that takes it past this many bytes.
 */
export function openBatch(given) {
  batch = new Uint8Array(given);
  reader = new DataView(batch.buffer);
  batchEnd = batch.length;
  partition = reader.getInt32(0, true);
  attempt = reader.getUint32(4, true);
  position = 12;
  topic = readText();
  return reader.getUint32(8, true);
}

/** @returns {Record | undefined} */
export function nextRecord() {
  const start = position;
  if (start === batchEnd) return undefined;
  const timestamp = reader.getBigInt64(start + 8, true);
  position = start + 16;
  /** @type {any} This takes a third of the time that the constructor does. */
  const record = {
    __proto__: recordPrototype,
    topic,
    partition,
    offset: toNumber(reader.getBigInt64(start, true)),
    attempt,
    timestamp: timestamp === NO_TIMESTAMP ? null : toNumber(timestamp),
    key: readBlob(),
    value: readBlob(),
    headers: [],
  };
  // Only the first record can have had an earlier attempt.
  attempt = 1;
  const end = position + 4 + reader.getUint32(position, true);
  position += 4;
  while (position < end) record.headers.push([readText(), readBlob()]);
  return record;
}

/** @returns {Uint8Array<ArrayBuffer> | null} A copy, since a plugin may read the whole of its `buffer`, or keep it. */
function readBlob() {
  const size = reader.getUint32(position, true);
  position += 4;
  if (size === ABSENT) return null;
  position += size;
  return batch.slice(position - size, position);
}

function readText() {
  return decoder.decode(readBlob() ?? undefined);
}
