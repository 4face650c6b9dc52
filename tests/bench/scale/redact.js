// The redact plugin's job, as a JavaScript author would do it.

/** @type {import("./sdk/spout.js").Transform} */
export function transform(record) {
  const value = record.value === null ? null : JSON.stringify(record.json(), mask);
  return { key: record.key, value };
}

/** @type {(name: string, value: unknown) => unknown} */
const mask = (name, value) => (name === "email" ? "***" : value);
