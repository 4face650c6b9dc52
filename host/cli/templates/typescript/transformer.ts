// Keeps the orders whose total is at least the setting `minimum`.

import { Invalid, type Record, type Result } from "./sdk/spout.js";

/** What a record's JSON should hold. Nothing checks that it does, so `transform` tests what it relies on. */
interface Order {
  id: number;
  total?: number;
}

interface Settings {
  minimum?: number | string;
}

/** Return an object of fields, an array of them, or null to filter the record out. */
export function transform(record: Record<Order>, settings: Settings): Result {
  // A record with no value is a tombstone, which passes.
  if (record.value !== null) {
    const total = record.json()?.total;
    if (typeof total !== "number") {
      throw new Invalid("the order has no numeric total");
    }
    if (total < Number(settings.minimum ?? 100)) {
      return null;
    }
  }
  return { key: record.key, value: record.value };
}
