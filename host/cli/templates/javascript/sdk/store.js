// The host's state, which must be told whose calls it gets during a batch.

// @ts-expect-error The component's world provides this module.
import { beginRecord } from "spout:state/batch@1.0.0";
// @ts-expect-error The component's world provides this module.
import * as host from "spout:state/store@1.0.0";

/** @type {number | undefined} The record that is being transformed, until the host is told. Most never use state. */
let untold;

/** @param {number | undefined} index The record's place in its batch, if it came in one. */
export function noteRecord(index) {
  untold = index;
}

/** @returns {import("./spout.js").Store} */
function told() {
  if (untold !== undefined) beginRecord(untold);
  untold = undefined;
  return host;
}

/** @type {import("./spout.js").Store} */
export const hostStore = {
  get: (key) => told().get(key),
  set: (key, value, ttlMillis) => told().set(key, value, ttlMillis),
  delete: (key) => told().delete(key),
};
