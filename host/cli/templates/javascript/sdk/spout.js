// What a Spout plugin is given, and what it may return or throw.

import { likelyCause } from "./formats.js";
import { parseBytes, parseJson, toJson } from "./numbers.js";

export { exact } from "./numbers.js";

/**
 * @typedef {{ [name: string]: any }} Settings The pipeline's `settings`, and its `files` as bytes.
 * @typedef {{ [name: string]: any }} Fields A tuple's values. Objects become JSON; `key` defaults to the record's.
 * @typedef {Fields | Output | Iterable<Fields | Output> | null | undefined} Result One tuple, several, or none.
 * @typedef {string | { include: string, exclude?: string }} Pattern Regular expressions for whole names of topics.
 */

/**
 * @template [Value=any] What the record's JSON holds.
 * @template [Given=Settings]
 * @typedef {(record: Record<Value>, settings: Given) => Result} Transform
 */

/**
 * @template [Given=Settings]
 * @typedef {(settings: Given) => { [stream: string]: string[] } | undefined | void} Configure
 */

/**
 * @template [Given=Settings]
 * @typedef {(topics: string[], settings: Given) => Pattern} Provide
 */

/**
 * @typedef {object} Options What a tuple may have besides its fields.
 * @property {string} [stream]
 * @property {[string, Uint8Array | string | null][]} [headers] In place of the record's.
 * @property {string | null} [route]
 * @property {number | null} [partition]
 * @property {number | Date | null} [timestamp] A number is in milliseconds since the Unix epoch.
 */

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** Space, and the zero that a C program ends its string with. */
const PADDING = [0x20, 0x09, 0x0a, 0x0d, 0x00];

/**
 * One Kafka record.
 * @template [Value=any] What its JSON holds. Nothing checks that it does.
 */
export class Record {
  /** @param {Partial<Record<Value>>} [parts] */
  constructor(parts = {}) {
    /** @type {string} */
    this.topic = parts.topic ?? "test";
    /** @type {number} */
    this.partition = parts.partition ?? 0;
    /** @type {number} */
    this.offset = parts.offset ?? 0;
    /** @type {number} */
    this.attempt = parts.attempt ?? 1;
    /** @type {number | null} */
    this.timestamp = parts.timestamp ?? null;
    /** @type {Uint8Array | null} */
    this.key = parts.key ?? null;
    /** @type {Uint8Array | null} Null is a tombstone. */
    this.value = parts.value ?? null;
    /** @type {[string, Uint8Array | null][]} */
    this.headers = parts.headers ?? [];
  }

  /** @returns {string | null} The value as UTF-8. */
  text() {
    return this.value && utf8.decode(this.value);
  }

  /**
   * The value may have a byte order mark, and end in zero bytes.
   * @returns {Value | null} The value as JSON, or null for a tombstone.
   */
  json() {
    const { value } = this;
    if (value === null) return null;
    try {
      const bytes = /** @type {number} */ (value[value.length - 1]) > 0x20 ? value : trimmed(value);
      return parseBytes(bytes, utf8.decode(bytes));
    } catch (error) {
      if (!(error instanceof Error)) throw error;
      const cause = likelyCause(value, error);
      if (cause) error.message += `: ${cause}`;
      throw error;
    }
  }

  /**
   * @param {string} name
   * @returns {Uint8Array | null} The value of the last header of this name.
   */
  header(name) {
    return new Map(this.headers).get(name) ?? null;
  }
}

/** @param {Uint8Array} value */
function trimmed(value) {
  return value.subarray(0, value.findLastIndex((byte) => !PADDING.includes(byte)) + 1);
}

/** A tuple with more than its fields. */
export class Output {
  /**
   * @param {Fields} fields
   * @param {Options} [options]
   */
  constructor(fields, options = {}) {
    this.fields = fields;
    this.options = options;
  }
}

/** No attempt can succeed: the record is given up at once. Any other error means the same. */
export class Invalid extends Error {}

/** A later attempt may succeed. */
export class Retry extends Error {}

/** The record is good but this plugin cannot handle it: its partition waits, and nothing is given up. */
export class Hold extends Error {}

/**
 * @typedef {object} Store Where state is kept, as bytes.
 * @property {(key: Uint8Array) => Uint8Array | undefined} get
 * @property {(key: Uint8Array, value: Uint8Array, ttlMillis: bigint | undefined) => void} set
 * @property {(key: Uint8Array) => void} delete
 */

/** @returns {Store} Stands in for the host's store in your own tests. Nothing in it expires. */
export function memoryStore() {
  const values = new Map();
  return {
    get: (key) => values.get(key.join()),
    set: (key, value) => values.set(key.join(), value),
    delete: (key) => values.delete(key.join()),
  };
}

/** @param {unknown} key */
function keyBytes(key) {
  if (key instanceof Uint8Array) return key;
  if (typeof key === "string") return new TextEncoder().encode(key);
  throw new TypeError(`a key of the state must be a string or a Uint8Array, not ${key === null ? key : typeof key}`);
}

/**
 * What the stage remembers of the record's partition. An error undoes the record's writes. It needs a `[state]` table in
 * the pipeline, and can be used only in `transform`.
 */
export const state = {
  store: memoryStore(),

  /**
   * @param {string | Uint8Array} key
   * @returns {any} Its value, or undefined if it has none or that has expired.
   */
  get(key) {
    const value = state.store.get(keyBytes(key));
    return value && parseJson(utf8.decode(value));
  },

  /**
   * @param {string | Uint8Array} key
   * @param {unknown} value Anything that JSON can hold. A BigInt comes back as a number.
   * @param {{ ttl?: number }} [options] It expires after `ttl` seconds, by the records' timestamps.
   */
  set(key, value, options = {}) {
    if (typeof options !== "object") throw new TypeError("a time to live is given as { ttl: seconds }");
    const { ttl } = options;
    if (ttl !== undefined && !(ttl > 0 && ttl < 1e15)) throw new RangeError("`ttl` must be seconds above zero");
    const text = toJson(value);
    if (text === undefined) throw new TypeError(`the state cannot hold a value of type ${typeof value}`);
    const millis = ttl === undefined ? undefined : BigInt(Math.ceil(ttl * 1000));
    state.store.set(keyBytes(key), new TextEncoder().encode(text), millis);
  },

  /** @param {string | Uint8Array} key */
  delete(key) {
    state.store.delete(keyBytes(key));
  },
};
