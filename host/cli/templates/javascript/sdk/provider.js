// Exports the plugin's `provide`.

import "./globals.js";
import { provide } from "../plugin.js";
import { failure, refusal } from "./errors.js";
import { forgetMissing, Missing, NOT_ASYNC } from "./missing.js";
import { plain } from "./wire.js";

/** @import { Provide } from "./spout.js" */

export const patternProvider = {
  /**
   * @param {[string, import("./wire.js").Variant][]} settings
   * @param {string[]} topics
   */
  create(settings, topics) {
    try {
      forgetMissing();
      const pattern = /** @type {Provide<any>} */ (provide)(topics, plain(settings));
      if (pattern instanceof Promise) throw new Missing(`\`provide\` ${NOT_ASYNC}`);
      if (typeof pattern === "string") return { include: pattern };
      if (typeof pattern?.include === "string") return pattern;
      throw new TypeError("`provide` must return a regular expression as a string, or `{ include, exclude }`");
    } catch (error) {
      throw failure(refusal(error).val);
    }
  },
};
