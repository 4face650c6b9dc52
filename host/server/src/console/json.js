// JSON whose numbers stay as they were written. JavaScript would round a 64-bit integer, and make 1.0 into 1.

/** A number that JavaScript would write otherwise. */
export class Exact {
  /** @param {string} source */
  constructor(source) {
    this.source = source;
  }

  toString() {
    return this.source;
  }

  toJSON() {
    return /** @type {JSON & { rawJSON(text: string): unknown }} */ (JSON).rawJSON(this.source);
  }
}

/** @param {string} text */
export function parseExactly(text) {
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const keep = (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source ? new Exact(context.source) : value;
  return JSON.parse(text, keep);
}
