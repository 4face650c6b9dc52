// Reads and writes JSON so that a number past 2^53 keeps its digits.
//
// Such a number stays a plain number, since plugins test its type and do sums with it. Its digits are noted here, under
// the double that stands for it, and are written wherever that double is.

const { parse, stringify } = JSON;

/** @type {(text: string) => unknown} What `stringify` writes as it is. */
const raw = Reflect.get(JSON, "rawJSON");

const { MAX_SAFE_INTEGER } = Number;
const INTEGER = /^-?\d+$/;

/** @typedef {(this: any, name: string, value: any, context?: { source?: string }) => any} Visitor */

/** @type {Map<number, string>} */
const digitsOf = new Map();
/** @type {Map<string, number>} */
const doubleOf = new Map();
/** @type {string[]} The digits that were read since the last record began. */
let recent = [];
export let hasRecentNumbers = false;

/** Keeps for good the numbers that were read so far, which are those of the settings. */
export function keepNumbers() {
  recent = [];
}

/** Forgets the numbers of the last record. */
export function forgetNumbers() {
  for (const digits of recent) {
    digitsOf.delete(doubleOf.get(digits) ?? 0);
    doubleOf.delete(digits);
  }
  recent = [];
  hasRecentNumbers = false;
}

/**
 * @param {number} number An integer, which may have been read from this record's JSON.
 * @returns {bigint} It with every digit that it had there.
 */
export function exact(number) {
  return originalInteger(number) ?? BigInt(number);
}

/**
 * @param {number} number
 * @returns {bigint | undefined} The integer past 2^53 that it stands for, if there is one.
 */
export function originalInteger(number) {
  const digits = digitsOf.get(number);
  return digits !== undefined && INTEGER.test(digits) ? BigInt(digits) : undefined;
}

/**
 * Does what `parseJson` does, and sooner if the bytes show that no 16 digits stand together.
 * @param {any} bytes A Uint8Array, which is also read past its ends.
 * @param {string} text The same, decoded.
 * @returns {any}
 */
export function parseBytes(bytes, text) {
  // Such a run covers one of every 16 bytes, so only those are looked at, and the digits around them.
  for (let at = 15, end = bytes.length; at < end; at += 16) {
    // `^ 48` takes only a digit below 10.
    if ((bytes[at] ^ 48) >= 10) continue;
    let start = at;
    while ((bytes[start - 1] ^ 48) < 10) start--;
    if ((bytes[start + 15] ^ 48) < 10) return parseJson(text);
  }
  return parse(text);
}

/**
 * Stands in for `JSON.parse`.
 * @param {string} text
 * @param {Visitor} [reviver]
 * @returns {any}
 */
export function parseJson(text, reviver) {
  const plain = parse(text);
  if (!holdsLarge(plain)) return reviver ? parse(text, reviver) : plain;
  /** @type {string[]} */
  const found = [];
  /** @type {Visitor} */
  const find = (_name, value, context) => {
    if (Number.isFinite(value) && Math.abs(value) > MAX_SAFE_INTEGER && context?.source) found.push(context.source);
    return value;
  };
  parse(text, find);
  note(found);
  if (!reviver && found.every((digits) => doubleOf.get(digits) === Number(digits))) return plain;
  /** @type {Visitor} */
  function revive(name, value, context) {
    const double = doubleOf.get(context?.source ?? "") ?? value;
    return typeof reviver === "function" ? reviver.call(this, name, double, context) : double;
  }
  return parse(text, revive);
}

/**
 * Stands in for `JSON.stringify`.
 * @param {unknown} value
 * @param {any} [replacer]
 * @param {string | number} [space]
 * @returns {string}
 */
export function stringifyJson(value, replacer, space) {
  if (digitsOf.size === 0) return stringify(value, replacer, space);
  if (Array.isArray(replacer)) {
    const chosen = stringify(value, replacer);
    return chosen && stringifyJson(parse(chosen), undefined, space);
  }
  /** @type {Visitor} */
  function restore(name, given) {
    const value = typeof replacer === "function" ? replacer.call(this, name, given) : given;
    const digits = digitsOf.get(value);
    return digits === undefined ? value : raw(digits);
  }
  return stringify(value, restore, space);
}

/**
 * @param {unknown} value It may hold BigInts.
 * @returns {string | undefined} It as JSON, unless JSON has nothing of its type.
 */
export function toJson(value) {
  try {
    return stringifyJson(value);
  } catch {
    // A replacer is slow, so only a value that needs one gets it.
    return stringifyJson(value, /** @type {Visitor} */ ((_name, it) => (typeof it === "bigint" ? raw(`${it}`) : it)));
  }
}

/**
 * In this engine this takes a tenth of the time that a regular expression over the text does.
 * @param {unknown} document
 */
function holdsLarge(document) {
  /** @type {any[]} */
  const pending = [];
  for (let holder = /** @type {any} */ ({ document }); holder; holder = pending.pop()) {
    for (const name in holder) {
      const value = holder[name];
      if (typeof value === "number") {
        if (value > MAX_SAFE_INTEGER || value < -MAX_SAFE_INTEGER) return true;
      } else if (typeof value === "object" && value !== null && Object.hasOwn(holder, name)) {
        pending.push(value);
      }
    }
  }
  return false;
}

/**
 * Gives each number a double of its own. Of two that round alike, the one further from zero takes the next that is free.
 * @param {string[]} found
 */
function note(found) {
  const fresh = [...new Set(found)].filter((digits) => !doubleOf.has(digits));
  const sized = fresh.map((digits) => ({ digits, size: magnitude(digits) }));
  let last = 0;
  for (const { digits, size } of sized.sort((a, b) => Number(a.size - b.size))) {
    const sign = digits.startsWith("-") ? -1 : 1;
    last = Math.max(last, Number(size));
    while (digitsOf.has(sign * last) && last < Number.MAX_VALUE) last = nextDouble(last);
    digitsOf.set(sign * last, digits);
    doubleOf.set(digits, sign * last);
    recent.push(digits);
    hasRecentNumbers = true;
  }
}

/** @param {string} digits */
function magnitude(digits) {
  const number = INTEGER.test(digits) ? BigInt(digits) : BigInt(Number(digits));
  return number < 0n ? -number : number;
}

/** @param {number} double Above zero. */
function nextDouble(double) {
  const bits = new BigUint64Array(Float64Array.of(double).buffer);
  bits[0] = (bits[0] ?? 0n) + 1n;
  return Number(new Float64Array(bits.buffer)[0]);
}
