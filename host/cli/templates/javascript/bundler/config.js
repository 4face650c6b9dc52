// How jco is to bundle a plugin. `spout plugin build` puts this folder in a temporary one, and runs jco in the project.

import { checkImports } from "./imports.js";
import { findPlaces } from "./places.js";
import { report } from "./report.js";

/** @type {import("../sdk/stack.js").Places} */
let places = {};

// jco has no setting for how it prints an error. What it says that it added, it added only to a copy of the WIT.
const print = console.error;
console.error = (first, ...rest) => {
  if (first instanceof Error) print(`\n${report(first, places)}`);
  else if (!String(first).includes("Jco added")) print(first, ...rest);
};

const spout = {
  name: "spout",

  /**
   * jco's own plugins rewrite code within its lines, and would cost the file its source map by giving none.
   * @param {{ plugins: any[] }} options
   */
  options({ plugins }) {
    for (const plugin of plugins.flat(2).filter(({ name, transform }) => name.startsWith("jco-") && transform)) {
      const { transform } = plugin;
      plugin.transform = (/** @type {string} */ source, /** @type {string} */ id) => {
        const code = transform(source, id);
        return typeof code === "string" ? { code, map: null } : code;
      };
    }
  },

  /** @type {(output: unknown, bundle: { [name: string]: any }) => Promise<void>} */
  async generateBundle(_output, bundle) {
    await checkImports(this);
    for (const [name, file] of Object.entries(bundle)) {
      if (name.endsWith(".map")) delete bundle[name];
      if (file.type !== "chunk") continue;
      places = findPlaces(file);
      // The SDK reads this. It shares the first line, so that no other line moves.
      file.code = `globalThis.spoutPlaces = ${JSON.stringify(places)};${file.code}`;
    }
  },
};

export default {
  external: /^spout:/,
  plugins: [spout],
  // `checkImports` says more of an import that was not found. The SDK looks for a `configure` that need not be there.
  checks: { unresolvedImport: false, importIsUndefined: false },
  // jco's own target is older, and what it makes of classes is slower.
  transform: { target: "es2023" },
  output: { sourcemap: "hidden", dir: process.cwd(), minify: false },
};
