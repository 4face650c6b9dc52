// Prepares the engine's globals. It is imported before the plugin and its packages, which may keep copies of them.

import { replaceMissing } from "./missing.js";
import { parseJson, stringifyJson } from "./numbers.js";

replaceMissing();
Object.assign(JSON, { parse: parseJson, stringify: stringifyJson });
