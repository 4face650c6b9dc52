// Chooses the topics of one region, such as `eu.orders`.

/**
 * Return a regular expression as a string, or `{ include, exclude }`.
 * @type {import("./sdk/spout.js").Provide}
 */
export function provide(_topics, settings) {
  return `${settings.region ?? "eu"}\\..*`;
}
