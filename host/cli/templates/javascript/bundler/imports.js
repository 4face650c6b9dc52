// Refuses an import that would make a plugin that cannot load, or cannot work.

import { readFileSync } from "node:fs";
import { authorsFile } from "./places.js";

/** What the host provides. */
const PROVIDED = /^(spout:|wasi:(cli|clocks|io|random)\/)/;

/** @param {any} bundler */
export async function checkImports(bundler) {
  for (const id of bundler.getModuleIds()) {
    const isExternal = bundler.getModuleInfo(id).code === null;
    if (isExternal && !PROVIDED.test(id)) bundler.error(await explainImport(bundler, id));
  }
}

/**
 * @param {any} bundler
 * @param {string} id A module that the host does not provide.
 * @returns {Promise<string>} Which import of the author's led to it, and what to do.
 */
async function explainImport(bundler, id) {
  const advice = /^(jco|wasi):/.test(id)
    ? "needs a part of Node.js that a plugin lacks: it has no files, network or processes. Pass files in the " +
      "pipeline's `files`, fetch data with a `lookup` stage, and use packages that also run in a browser"
    : `needs \`${id}\`, which is not installed: run \`npm install\` for it in the project`;
  const modules = Array.from(bundler.getModuleIds(), (each) => bundler.getModuleInfo(each));
  // A set's loop also visits what is added to it on the way.
  const reached = new Set([id]);
  for (const imported of reached) {
    for (const { id: importer, importedIds, dynamicallyImportedIds } of modules) {
      if (!importedIds.includes(imported) && !dynamicallyImportedIds.includes(imported)) continue;
      reached.add(importer);
      const file = authorsFile(importer);
      if (!file) continue;
      for (const [index, line] of readFileSync(importer, "utf8").split("\n").entries()) {
        const [, name] = /\b(?:from|import|require)\s*\(?["']([^"']+)["']/.exec(line) ?? [];
        if (name && (name === imported || (await bundler.resolve(name, importer))?.id === imported)) {
          return `this import of \`${name}\` ${advice} (${file}, line ${index + 1})`;
        }
      }
    }
  }
  return `the plugin ${advice}`;
}
