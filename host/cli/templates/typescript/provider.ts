// Chooses the topics of one region, such as `eu.orders`.

import type { Pattern } from "./sdk/spout.js";

interface Settings {
  region?: string;
}

/** Return a regular expression as a string, or `{ include, exclude }`. */
export function provide(_topics: string[], settings: Settings): Pattern {
  return `${settings.region ?? "eu"}\\..*`;
}
