// Numbers, times and values, for people.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number | null | undefined} number */
export function whole(number) {
  return typeof number === "number" ? WHOLE.format(number) : "–";
}

/** @param {number | null | undefined} number */
export function short(number) {
  return typeof number === "number" ? SHORT.format(number) : "–";
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(Math.max(0, seconds).toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {string | number} time */
export function clock(time) {
  return new Date(time).toLocaleTimeString("en-GB");
}

/**
 * The time, with its date unless that is today's.
 * @param {string | number} time
 */
export function moment(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock(time) : `${date.toLocaleDateString("en-GB", { dateStyle: "medium" })}, ${clock(time)}`;
}

/** @param {Place} place */
export function place({ topic, partition, offset }) {
  return `${topic}/${partition} offset ${offset}`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return sentence(error instanceof Error ? error.message : String(error));
}

/**
 * The server's messages have no full stop.
 * @param {string} text
 */
export function sentence(text) {
  return /[.?!]$|\n/.test(text) ? text : `${text}.`;
}

/** @param {string | null} sha256 */
export function version(sha256) {
  return sha256?.slice(0, 12) ?? "no stage";
}
