// The HTTP API. The token is sent in a header, never in a URL or a cookie.

import { parseExactly } from "./json.js";
import { token } from "./storage.js";

const READ_MS = 20_000;
/** A change may wait for an upload, a compile and a drain. */
const WORK_MS = 15 * 60_000;

/** The server's refusal. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {Failure} answer
   */
  constructor(status, answer) {
    super(answer.error);
    this.answer = answer;
    this.status = status;
  }
}

/** No answer came from Spout, so nobody knows what became of the request. */
export class Silence extends Error {}

/**
 * @typedef {object} Options
 * @property {Query} [query] What is null is left out.
 * @property {BodyInit} [body]
 * @property {boolean} [hasRecords] Whether the answer quotes records, whose numbers must stay as they are written.
 * @property {boolean} [isSlow] Whether a GET has work to do.
 * @property {boolean} [needsPage] Whether the work is lost with the page. It has no time limit, and leaving asks first.
 */

/**
 * @param {"GET" | "POST" | "PUT"} method
 * @param {string} path Below /v1.
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function request(method, path, options = {}) {
  const { query = {}, body, hasRecords, isSlow = method !== "GET", needsPage } = options;
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
  }
  const headers = { authorization: `Bearer ${token.get()}` };
  const signal = needsPage ? null : AbortSignal.timeout(isSlow ? WORK_MS : READ_MS);
  const hold = (/** @type {Event} */ event) => event.preventDefault();
  if (needsPage) window.addEventListener("beforeunload", hold);
  const [response, text] = await fetch(url, { method, headers, body, signal, cache: "no-store" })
    .then(async (response) => /** @type {const} */ ([response, await response.text()]))
    .catch(() => Promise.reject(new Silence("The server does not answer.")))
    .finally(() => window.removeEventListener("beforeunload", hold));
  let answer;
  try {
    answer = hasRecords ? parseExactly(text) : JSON.parse(text);
  } catch {
    // Spout always answers in JSON, so this is from a proxy.
  }
  if (response.ok && answer) return answer;
  if (typeof answer?.error === "string") throw new Refusal(response.status, answer);
  if (response.status >= 400 && response.status < 500)
    throw new Refusal(response.status, { error: `HTTP ${response.status}` });
  throw new Silence(`The server does not answer: something on the way to it said HTTP ${response.status}.`);
}

/**
 * The routes of one pipeline. Its own route is "".
 * @param {Address} address
 */
export function routesOf({ name, tenant }) {
  /** @type {(method: "GET" | "POST" | "PUT") => (route: string, options?: Options) => Promise<any>} */
  const by = (method) => (route, options) => {
    const path = `pipelines/${encodeURIComponent(name)}${route && "/"}${route}`;
    return request(method, path, { ...options, query: { tenant, ...options?.query } });
  };
  return { get: by("GET"), post: by("POST"), put: by("PUT") };
}
