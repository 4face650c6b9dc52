// What outlives a reload. It is kept for this tab only, and until its user signs out.

import { parseExactly } from "./json.js";

const TOKEN = "spout-token";

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN, value),
};

export function forgetStored() {
  sessionStorage.clear();
}

/**
 * A place for one value of a pipeline.
 * @template T
 * @param {Address} address
 * @param {string} subject
 * @returns {{ get(): T | null, set(value: T | null): void }}
 */
export function stored({ tenant, name }, subject) {
  const [key, owner] = [`spout-${subject}/${tenant}/${name}`, token.get()];
  let value = parseExactly(sessionStorage.getItem(key) ?? "null");
  return {
    get: () => value,
    set(next) {
      value = next;
      // An answer may come after its user has signed out.
      if (token.get() !== owner) return;
      sessionStorage.removeItem(key);
      try {
        if (next !== null) sessionStorage.setItem(key, JSON.stringify(next));
      } catch {
        // With the storage full, the value lasts as long as the page.
      }
    },
  };
}
