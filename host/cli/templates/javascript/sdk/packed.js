// Reads a batch and writes its answer, in version 1 of Spout's packed layout. Every number is little-endian.

import { Record } from "./spout.js";

/** @import { Refusal } from "./errors.js" */
/** @import { Header, Tuple } from "./tuples.js" */
/** @import { Variant } from "./wire.js" */

export const LAYOUT_VERSION = 1;

/** The first byte of each item in an answer. */
const ITEM = { done: 0, tuple: 1, headers: 2, route: 3, partition: 4, timestamp: 5, invalid: 6, retry: 7, hold: 8 };

/** The first byte of each value. */
const TAG = { null: 0, false: 1, true: 2, integer: 3, float: 4, text: 5, bytes: 6, json: 7 };

/** Stands for the length of a key or value that is missing. */
const ABSENT = 0xffffffff;
const NO_TIMESTAMP = -(2n ** 63n);

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

/** The records of one call. */
export class Batch {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = new Uint8Array(bytes);
    this.view = new DataView(this.bytes.buffer);
    this.partition = this.view.getInt32(0, true);
    /** Only the first record can have had an earlier attempt. */
    this.attempt = this.view.getUint32(4, true);
    /** The answer ends with the record that takes it past this many bytes. */
    this.enough = this.view.getUint32(8, true);
    this.at = 12;
    this.topic = this.text();
  }

  /** @returns {Record | undefined} */
  next() {
    if (this.at === this.bytes.length) return undefined;
    const record = new Record();
    record.topic = this.topic;
    record.partition = this.partition;
    record.attempt = this.attempt;
    this.attempt = 1;
    record.offset = Number(this.view.getBigInt64(this.at, true));
    const timestamp = this.view.getBigInt64(this.at + 8, true);
    record.timestamp = timestamp === NO_TIMESTAMP ? null : Number(timestamp);
    this.at += 16;
    record.key = this.blob();
    record.value = this.blob();
    const end = this.at + 4 + this.view.getUint32(this.at, true);
    this.at += 4;
    while (this.at < end) record.headers.push([this.text(), this.blob()]);
    return record;
  }

  /** @returns {Uint8Array | null} A copy, since a plugin may read the whole of its `buffer`, or keep it. */
  blob() {
    const length = this.view.getUint32(this.at, true);
    this.at += 4;
    if (length === ABSENT) return null;
    this.at += length;
    return this.bytes.slice(this.at - length, this.at);
  }

  text() {
    return decoder.decode(this.blob() ?? undefined);
  }
}

/** The answer to one call. */
export class Answer {
  /** @param {number} capacity */
  constructor(capacity) {
    this.bytes = new Uint8Array(capacity);
    this.view = new DataView(this.bytes.buffer);
    this.length = 0;
  }

  /** @param {Tuple[]} tuples All that one record became. */
  addRecord(tuples) {
    for (let index = 0; index < tuples.length; index++) this.tuple(/** @type {Tuple} */ (tuples[index]));
    this.start(ITEM.done, 0);
  }

  /** @param {Refusal} refusal */
  refuse({ tag, val }) {
    this.start(ITEM[tag], 0);
    this.text(val);
  }

  finish() {
    return this.bytes.subarray(0, this.length);
  }

  /** @param {Tuple} tuple */
  tuple({ streamIndex, values, headers, attributes }) {
    const at = this.start(ITEM.tuple, 4);
    this.view.setUint16(at, streamIndex, true);
    this.view.setUint16(at + 2, values.length, true);
    for (let index = 0; index < values.length; index++) this.value(/** @type {Variant} */ (values[index]));
    if (headers) this.headers(headers);
    if (attributes.length === 0) return;
    for (const [name, { val }] of attributes) {
      if (name === "route") {
        this.start(ITEM.route, 0);
        this.text(val);
      } else {
        this.integer(ITEM[name], val);
      }
    }
  }

  /** @param {Variant} value */
  value({ tag, val }) {
    if (tag === "bytes") {
      this.start(TAG.bytes, 0);
      this.blob(val);
    } else if (tag === "text" || tag === "json") {
      this.start(TAG[tag], 0);
      this.text(val);
    } else if (tag === "integer") {
      this.integer(TAG.integer, val);
    } else if (tag === "float") {
      const at = this.start(TAG.float, 8);
      this.view.setFloat64(at, val, true);
    } else {
      this.start(tag === "null" ? TAG.null : val ? TAG.true : TAG.false, 0);
    }
  }

  /** @param {Header[]} headers */
  headers(headers) {
    const at = this.start(ITEM.headers, 4);
    for (const { name, value } of headers) {
      this.text(name);
      this.blob(value);
    }
    this.view.setUint32(at, this.length - at - 4, true);
  }

  /**
   * @param {number} first
   * @param {bigint} integer
   */
  integer(first, integer) {
    const at = this.start(first, 8);
    this.view.setBigInt64(at, integer, true);
  }

  /** @param {string} text */
  text(text) {
    this.blob(encoder.encode(text));
  }

  /** @param {Uint8Array | undefined} bytes */
  blob(bytes) {
    const at = this.extend(4 + (bytes ? bytes.length : 0));
    this.view.setUint32(at, bytes ? bytes.length : ABSENT, true);
    if (bytes) this.bytes.set(bytes, at + 4);
  }

  /**
   * Writes the first byte of an item or a value.
   * @param {number} first
   * @param {number} size How many bytes to leave after it.
   * @returns {number} Where those start.
   */
  start(first, size) {
    const at = this.extend(1 + size);
    this.bytes[at] = first;
    return at + 1;
  }

  /**
   * Adds bytes, which may replace `bytes` and `view`.
   * @param {number} size
   * @returns {number} Where they start.
   */
  extend(size) {
    const at = this.length;
    this.length += size;
    if (this.length > this.bytes.length) {
      const larger = new Uint8Array(Math.max(this.length + 1024, 2 * this.bytes.length));
      larger.set(this.bytes);
      this.bytes = larger;
      this.view = new DataView(larger.buffer);
    }
    return at;
  }
}
