// The shop's back end: signs buyer tokens, receives payment callbacks, and ships paid orders.

import { createHmac, randomUUID, timingSafeEqual } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { fetchWithRetry } from "./retry.js";

const { SECKILL_URL = "http://127.0.0.1:8080", PORT = "3000", SHOP_KEY, JWT_SECRET, WEBHOOK_SECRET } = process.env;
if (!SHOP_KEY || !JWT_SECRET || !WEBHOOK_SECRET) throw new Error("set SHOP_KEY, JWT_SECRET and WEBHOOK_SECRET");
const jwtKey = JWT_SECRET;
const webhookKey = Buffer.from(WEBHOOK_SECRET.replace("whsec_", ""), "base64");

/** @typedef {import("node:http").IncomingMessage} Request */
/** @typedef {{ status?: number, headers?: Record<string, string>, body?: string }} Reply */

/** Buyer id by order number. A real shop stores shipments in its database. @type {Map<string, string>} */
const shipments = new Map();

/** @param {string | Buffer} key @param {string} message */
const computeHmac = (key, message) => createHmac("sha256", key).update(message).digest();

/** A real shop takes the buyer id from its login session, and uses a JWT library. @param {Request} request @returns {Reply} */
function createSession(request) {
  const buyer = /buyer=([\w-]{36})/.exec(request.headers.cookie ?? "")?.[1] ?? randomUUID();
  const claims = { sub: buyer, tenant: "example", exp: Math.floor(Date.now() / 1000) + 3600 };
  const signingInput = [{ alg: "HS256", typ: "JWT" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  const token = `${signingInput}.${computeHmac(jwtKey, signingInput).toString("base64url")}`;
  return { headers: { "Set-Cookie": `buyer=${buyer}; HttpOnly; SameSite=Lax` }, body: JSON.stringify({ token, seckill: SECKILL_URL }) };
}

/**
 * The page simulates the payment provider. A real shop first verifies the provider's signature, and
 * takes `payment_id`, `amount` and `currency` from the signed payload. If `amount` includes shipping,
 * it also sends that part as `extra_amount`.
 * @param {Request} request @returns {Promise<Reply>}
 */
async function handlePaymentCallback(request) {
  const { order_no, payment_id, amount, currency } = JSON.parse(await text(request));
  const response = await fetchWithRetry(`${SECKILL_URL}/v1/orders/${encodeURIComponent(order_no)}/payments`, {
    method: "POST",
    headers: { Authorization: `Bearer ${SHOP_KEY}` },
    body: JSON.stringify({ payment_id, amount, currency }),
  });
  const result = await response.json();
  // No retry can record this payment, so the callback is acknowledged and an operator is alerted.
  if (result.code === "payment_id_used") {
    console.error(`payment ${payment_id} for order ${order_no} is already recorded for order ${result.order_no}`);
    return { body: JSON.stringify({ outcome: result.code }) };
  }
  // A provider retries after any status other than 200, which is safe: payments are idempotent.
  return { status: response.status, body: JSON.stringify({ outcome: result.outcome }) };
}

/** @param {Request} request @returns {Promise<Reply>} */
async function handleWebhook(request) {
  const body = await text(request);
  const { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": signatures } = request.headers;
  const expected = Buffer.from(`v1,${computeHmac(webhookKey, `${id}.${timestamp}.${body}`).toString("base64")}`);
  const candidates = String(signatures)
    .split(" ")
    .map((signature) => Buffer.from(signature));
  const isSigned = candidates.some((candidate) => candidate.length === expected.length && timingSafeEqual(candidate, expected));
  if (!isSigned || !(Math.abs(Date.now() / 1000 - Number(timestamp)) < 300)) return { status: 401 };

  // An event may be delivered twice, so shipments are deduplicated by `order_no`.
  const { type, data } = JSON.parse(body);
  if (type === "order.paid" && !shipments.has(data.order_no)) {
    shipments.set(data.order_no, data.user);
    console.log(`shipping ${data.order_no}`);
  }
  return {};
}

/** @param {string} name @param {string} type @returns {() => Promise<Reply>} */
const createFileHandler = (name, type) => async () => ({
  headers: { "Content-Type": type },
  body: await readFile(new URL(name, import.meta.url), "utf8"),
});

/** @type {Record<string, (request: Request) => Reply | Promise<Reply>>} */
const routes = {
  "GET /": createFileHandler("index.html", "text/html"),
  "GET /page.js": createFileHandler("page.js", "text/javascript"),
  "GET /retry.js": createFileHandler("retry.js", "text/javascript"),
  "POST /session": createSession,
  "POST /payment-callback": handlePaymentCallback,
  "POST /webhook": handleWebhook,
};

createServer(async (request, response) => {
  const routeRequest = async () => routes[`${request.method} ${request.url}`]?.(request) ?? { status: 404 };
  const { status = 200, headers, body } = await routeRequest().catch(() => /** @type {Reply} */ ({ status: 500 }));
  response.writeHead(status, headers).end(body);
}).listen(Number(PORT), "127.0.0.1", () => console.log(`the shop is at http://127.0.0.1:${PORT}`));
