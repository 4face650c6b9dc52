// Exports `provide` from plugin.js.

import { provide } from "../plugin.js";
import { describe, failure, plain } from "./wire.js";

export const patternProvider = {
  /**
   * @param {[string, import("./wire.js").Variant][]} settings
   * @param {string[]} topics
   */
  create(settings, topics) {
    try {
      const pattern = provide(topics, plain(settings));
      return typeof pattern === "string" ? { include: pattern } : pattern;
    } catch (error) {
      throw failure(describe(error));
    }
  },
};
