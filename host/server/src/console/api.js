// The HTTP API. The token is kept for this tab only, and is sent in a header, never in a URL or a cookie.

const TOKEN = "spout-token";

/** The server's refusal. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

/**
 * @param {"GET" | "POST"} method
 * @param {string} path Below /v1.
 * @param {Record<string, string | null | undefined>} [query] Empty values are left out.
 * @param {BodyInit} [body]
 * @returns {Promise<any>}
 */
export async function request(method, path, query = {}, body = undefined) {
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  const headers = { authorization: `Bearer ${token.get()}` };
  const response = await fetch(url, { method, headers, body, cache: "no-store" }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response.json();
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(response.status, answer.error ?? `The server answered ${response.status}.`);
}

/**
 * The routes of one pipeline.
 * @param {Address} address
 */
export function routesOf({ name, tenant }) {
  const path = `pipelines/${encodeURIComponent(name)}`;
  return {
    /** @returns {Promise<Status>} */
    status: () => request("GET", path, { tenant }),
    /** @type {(route: string, query: Record<string, string>) => Promise<any>} */
    get: (route, query) => request("GET", `${path}/${route}`, { tenant, ...query }),
    /** @type {(route: string, query?: Record<string, string>, body?: BodyInit) => Promise<any>} */
    post: (route, query, body) => request("POST", `${path}/${route}`, { tenant, ...query }, body),
  };
}

/** @typedef {ReturnType<typeof routesOf>} Routes */
