// Keeps the orders whose total is at least the setting `minimum`.

import { Invalid } from "./sdk/spout.js";

/**
 * Return an object of fields, an array of them, or null to filter the record out.
 * @type {import("./sdk/spout.js").Transform}
 */
export function transform(record, settings) {
  // A record with no value is a tombstone, which passes.
  if (record.value !== null) {
    const { total } = record.json();
    if (typeof total !== "number") {
      throw new Invalid("the order has no numeric total");
    }
    if (total < Number(settings.minimum ?? 100)) {
      return null;
    }
  }
  return { key: record.key, value: record.value };
}
