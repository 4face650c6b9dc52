// Writes the answer to a batch, in version 1 of Spout's packed layout.

import { ABSENT } from "./packed.js";
import { wired } from "./wire.js";

/** @import { Refusal } from "./errors.js" */
/** @import { Header, Tuple } from "./tuples.js" */
/** @import { Variant } from "./wire.js" */

/** The first byte of each item in an answer. */
const ITEM = { done: 0, tuple: 1, headers: 2, route: 3, partition: 4, timestamp: 5, invalid: 6, retry: 7, hold: 8 };

/** The first byte of each value. */
const TAG = { null: 0, false: 1, true: 2, integer: 3, float: 4, text: 5, bytes: 6, json: 7 };

const { done: DONE, tuple: TUPLE } = ITEM;
const { text: TEXT, bytes: BYTES } = TAG;

/** Room that is always left, so that the few bytes around a pair's fields need no check. */
const SLACK = 16;

const encoder = new TextEncoder();

let answer = new Uint8Array();
let writer = new DataView(answer.buffer);
let room = 0;
let written = 0;

/** How many bytes the records that are answered in full take. */
export let answered = 0;

/** @param {number} size How large it is likely to be. */
export function openAnswer(size) {
  written = answered = 0;
  answer = new Uint8Array();
  makeRoom(size);
}

export function closeAnswer() {
  return answer.subarray(0, written);
}

/** @param {Tuple[]} tuples All that one record became. */
export function addRecord(tuples) {
  for (let index = 0; index < tuples.length; index++) writeTuple(/** @type {Tuple} */ (tuples[index]));
  begin(DONE, 0);
  answered = written;
}

/**
 * Adds a record that became one tuple, of a key and a value on the first stream. Most do, and this way is far shorter.
 * @param {unknown} key
 * @param {unknown} value
 */
export function addPair(key, value) {
  answer[written] = TUPLE;
  // The stream's index is 0, and the count after it is 2.
  writer.setUint32(written + 1, 0x20000, true);
  written += 5;
  writeField(key);
  writeField(value);
  answer[written++] = DONE;
  answered = written;
}

/** @param {Refusal} refusal It takes the place of what was written of its record. */
export function addRefusal({ tag, val }) {
  written = answered;
  begin(ITEM[tag], 0);
  writeText(val);
}

/** @param {unknown} value As the plugin gave it. */
function writeField(value) {
  const start = written + 5;
  let size;
  // A string takes at most three bytes for each of its units.
  if (typeof value === "string" && start + 3 * value.length <= room) {
    answer[written] = TEXT;
    size = encoder.encodeInto(value, answer.subarray(start)).written;
  } else if (value instanceof Uint8Array && start + value.length <= room) {
    answer[written] = BYTES;
    answer.set(value, start);
    size = value.length;
  } else {
    return writeValue(wired(value));
  }
  writer.setUint32(written + 1, size, true);
  written = start + size;
}

/** @param {Tuple} tuple */
function writeTuple({ streamIndex, values, headers, attributes }) {
  const start = begin(TUPLE, 4);
  writer.setUint16(start, streamIndex, true);
  writer.setUint16(start + 2, values.length, true);
  for (let index = 0; index < values.length; index++) writeValue(/** @type {Variant} */ (values[index]));
  if (headers) writeHeaders(headers);
  if (attributes.length === 0) return;
  for (const [name, { val }] of attributes) {
    if (name === "route") {
      begin(ITEM.route, 0);
      writeText(val);
    } else {
      writeInteger(ITEM[name], val);
    }
  }
}

/** @param {Variant} value */
function writeValue({ tag, val }) {
  if (tag === "bytes") {
    begin(BYTES, 0);
    writeBlob(val);
  } else if (tag === "text" || tag === "json") {
    begin(TAG[tag], 0);
    writeText(val);
  } else if (tag === "integer") {
    writeInteger(TAG.integer, val);
  } else if (tag === "float") {
    const start = begin(TAG.float, 8);
    writer.setFloat64(start, val, true);
  } else {
    begin(tag === "null" ? TAG.null : val ? TAG.true : TAG.false, 0);
  }
}

/** @param {Header[]} headers */
function writeHeaders(headers) {
  const start = begin(ITEM.headers, 4);
  for (const { name, value } of headers) {
    writeText(name);
    writeBlob(value);
  }
  writer.setUint32(start, written - start - 4, true);
}

/**
 * @param {number} first
 * @param {bigint} integer
 */
function writeInteger(first, integer) {
  const start = begin(first, 8);
  writer.setBigInt64(start, integer, true);
}

/** @param {string} text */
function writeText(text) {
  writeBlob(encoder.encode(text));
}

/** @param {Uint8Array | undefined} bytes */
function writeBlob(bytes) {
  const start = written;
  const size = bytes ? bytes.length : 0;
  written += 4 + size;
  if (written > room) makeRoom(written);
  writer.setUint32(start, bytes ? size : ABSENT, true);
  if (bytes) answer.set(bytes, start + 4);
}

/**
 * Writes the first byte of an item or a value.
 * @param {number} first
 * @param {number} size How many bytes to leave after it.
 * @returns {number} Where those start.
 */
function begin(first, size) {
  const start = written;
  written += 1 + size;
  if (written > room) makeRoom(written);
  answer[start] = first;
  return start + 1;
}

/** @param {number} size At least this many bytes. It replaces `answer` and `writer`. */
function makeRoom(size) {
  const larger = new Uint8Array(Math.max(size + 4096, 2 * answer.length));
  larger.set(answer);
  answer = larger;
  writer = new DataView(larger.buffer);
  room = larger.length - SLACK;
}
