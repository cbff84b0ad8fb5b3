// The API client. The API key is kept in `sessionStorage`, so it is limited to this tab.

/** @typedef {Record<string, any>} Json A JSON object; /openapi.json has the schemas. */

const ATTEMPTS_MAX = 4;

export const session = {
  /** @type {Json | null} The key's `tenant` and `role`. */
  caller: null,
  get key() {
    return sessionStorage.getItem("key") ?? "";
  },
  set key(key) {
    sessionStorage.setItem("key", key);
  },
  /** @param {"shop" | "manage" | "admin"} role */
  hasRole(role) {
    const rolesAscending = ["read", "shop", "manage", "admin"];
    return rolesAscending.indexOf(this.caller?.role) >= rolesAscending.indexOf(role);
  },
};

/** `crypto.randomUUID` is unavailable on a page that is served without TLS. */
export const generateIdempotencyKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** `fetch` sends one byte per character of a header, and the server decodes the bytes as UTF-8. @param {string} text */
const encodeHeaderValue = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/**
 * A `JSON.parse` reviver that returns the digits of an integer which a float would round, such as an id in `metadata`.
 * @param {string} _key @param {unknown} value @param {{ source?: string }} [context]
 */
const keepLongInteger = (_key, value, context) => (Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value);

/**
 * Sends a request, and retries it after a 503 or a network error, up to `attempts` times in total.
 * @param {string} method
 * @param {string} path Relative to `/v1/`.
 * @param {{ body?: Json, idempotencyKey?: string, buyer?: string, attempts?: number }} [options]
 * @returns {Promise<Json>}
 */
export async function sendRequest(method, path, { body, idempotencyKey, buyer, attempts = ATTEMPTS_MAX } = {}) {
  const headers = {
    Authorization: encodeHeaderValue(`Bearer ${session.key}`),
    ...(idempotencyKey && { "Idempotency-Key": idempotencyKey }),
    ...(buyer && { "Seckill-User": encodeHeaderValue(buyer) }),
  };
  const request = { method, headers, ...(body && { body: JSON.stringify(body) }), signal: AbortSignal.timeout(10_000) };
  const response = await fetch(`v1/${path}`, request).catch(() => null);
  if ((!response || response.status === 503) && attempts > 1) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    return sendRequest(method, path, { body, idempotencyKey, buyer, attempts: attempts - 1 });
  }
  if (!response) throw new Error("The server does not respond.");
  const responseBody = await response
    .text()
    .then((text) => JSON.parse(text, keepLongInteger))
    .catch(() => ({ detail: `The server responded with status ${response.status}.` }));
  if (!response.ok) throw new Error(responseBody.detail, { cause: response.status });
  return responseBody;
}

/** @param {string} path */
export const fetchJson = (path) => sendRequest("GET", path, { attempts: 1 });
