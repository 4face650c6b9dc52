// Explains the use of what a browser or Node.js has and a plugin lacks. That is never the record's fault.

export const NOT_ASYNC = "cannot be async: a plugin has no network and no way to wait, so return the result itself";

const NO_NETWORK = "a plugin has no network; fetch the data with a `lookup` stage, or send it with an `http` sink";
const NO_WAITING = "a plugin has no way to wait; throw `Retry` to have the record again later";
const NO_UNICODE = "the engine has no locale or Unicode data; use a package that brings its own";
const NO_HOST = "a plugin runs in neither a browser nor Node.js; use a package that needs neither";

/** @type {[string, string][]} Names stay undefined where they can, as packages test for them and then do without. */
const UNDEFINED = [
  ["XMLHttpRequest WebSocket EventSource", NO_NETWORK],
  ["Intl", NO_UNICODE],
  ["Temporal", "the engine lacks it; use `Date`, or a package"],
  ["require module exports __dirname __filename", "a plugin is an ES module with no files; use `import`"],
  ["window document navigator localStorage sessionStorage indexedDB DOMParser Deno Bun", NO_HOST],
  ["WebAssembly Worker MessageChannel SharedArrayBuffer Atomics TextDecoderStream TextEncoderStream", NO_HOST],
];
const ADVICE = new Map(UNDEFINED.flatMap(([names, advice]) => names.split(" ").map((name) => [name, advice])));

/** The plugin used something that it lacks. */
export class Missing extends Error {}

/** @type {Missing | undefined} What a stand-in threw for this record, which the plugin may have caught. */
let thrown;

/** Whether this record met a stand-in, or sought `normalize`. */
export let hasMetMissing = false;

/** Replaces the functions that would stop the engine with some that say why they cannot work. */
export function replaceMissing() {
  Object.assign(globalThis, {
    fetch: () => refuse("fetch", NO_NETWORK),
    setInterval: () => refuse("setInterval", NO_WAITING),
    setTimeout: () => refuse("setTimeout", NO_WAITING),
  });
  globalThis.AbortSignal.timeout = () => refuse("AbortSignal.timeout", NO_WAITING);
  if (!("normalize" in String.prototype)) watchNormalize();
}

/** Forgets what the last record met. */
export function forgetMissing() {
  thrown = undefined;
  hasMetMissing = false;
}

/**
 * @param {unknown} error What the plugin threw.
 * @returns {{ message: string, cause: Error } | undefined} The lack that led to it, if one did.
 */
export function findMissing(error) {
  if (thrown) return { message: thrown.message, cause: thrown };
  const seen = new Set();
  for (let cause = error; cause instanceof Error && !seen.has(cause); cause = cause.cause) {
    const message = explain(cause);
    if (message) return { message, cause };
    seen.add(cause);
  }
  return undefined;
}

/**
 * @param {Error} error
 * @returns {string | undefined}
 */
function explain(error) {
  const { message } = error;
  if (error instanceof Missing) return message;
  if (error instanceof SyntaxError && message === "invalid property name in regular expression") {
    return unavailable("\\p{...}", "the engine has it only in a literal such as /\\p{L}/u, and not in `new RegExp`");
  }
  if (error instanceof TypeError && hasMetMissing && message.endsWith(".normalize is not a function")) {
    return unavailable("normalize", NO_UNICODE);
  }
  // jco's stand-ins for Node.js have such codes.
  if (String(Reflect.get(error, "code")).startsWith("ERR_JCO_")) return `${message}; ${NO_HOST}`;
  // The bundler's own `require` throws this, for a name that is known only as the plugin runs.
  if (message.startsWith("Calling `require` for")) return unavailable("require", "name each module in an `import`");
  if (!(error instanceof ReferenceError || error instanceof TypeError)) return undefined;
  const [, bare, member] = /^(\w+) is not defined$|\bglobalThis\.(\w+) is (?:undefined|not a \w+)$/.exec(message) ?? [];
  const name = bare ?? member ?? "";
  const advice = ADVICE.get(name);
  return advice && unavailable(name, advice);
}

/** The engine's message is the same for a record that has a number in place of a string, so this tells them apart. */
function watchNormalize() {
  Object.defineProperty(String.prototype, "normalize", {
    configurable: true,
    get() {
      hasMetMissing = true;
      return undefined;
    },
    set(value) {
      Object.defineProperty(String.prototype, "normalize", { value, configurable: true, writable: true });
    },
  });
}

/** @type {(name: string, advice: string) => never} */
function refuse(name, advice) {
  thrown = new Missing(unavailable(name, advice));
  hasMetMissing = true;
  throw thrown;
}

/** @type {(name: string, advice: string) => string} */
function unavailable(name, advice) {
  return `\`${name}\` is not available: ${advice}`;
}
