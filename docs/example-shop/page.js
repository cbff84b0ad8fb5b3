import { fetchWithRetry } from "./retry.js";

const [title, countdown, status] = ["h1", "#countdown", "#status"].map((selector) => /** @type {Element} */ (document.querySelector(selector)));
const [buyButton, payButton] = document.querySelectorAll("button");

const { token, seckill } = await (await fetch("/session", { method: "POST" })).json();
const sale = await (await fetchWithRetry(`${seckill}/v1/sales/mug?tenant=example`, {})).json();
title.textContent = `${sale.name}, ${sale.price} ${sale.currency}`;

// Uses `server_time`, because the buyer's clock may be wrong by minutes.
const opensAt = performance.now() + Date.parse(sale.starts_at ?? sale.server_time) - Date.parse(sale.server_time);
(function updateCountdown() {
  const remainingSeconds = Math.ceil((opensAt - performance.now()) / 1000);
  countdown.textContent = remainingSeconds > 0 ? `Opens in ${remainingSeconds} s` : "On sale now";
  buyButton.disabled = remainingSeconds > 0;
  if (remainingSeconds > 0) setTimeout(updateCountdown, 100);
})();

buyButton.onclick = async () => {
  // One idempotency key per purchase, reused across clicks and page loads.
  localStorage.idempotencyKey ??= crypto.randomUUID();
  const headers = { Authorization: `Bearer ${token}`, "Idempotency-Key": localStorage.idempotencyKey };
  const request = { method: "POST", headers, body: JSON.stringify({ expected_price: sale.price }) };
  const response = await fetchWithRetry(`${seckill}/v1/sales/mug/orders`, request, () => (status.textContent = "Still trying…"));
  const order = await response.json();
  status.textContent = response.ok ? `Order ${order.order_no} is ${order.status}.` : `Sorry: ${order.detail}.`;
  if (["cancelled", "expired"].includes(order.status)) delete localStorage.idempotencyKey;
  payButton.hidden = order.status !== "reserved";
  payButton.onclick = async () => {
    // Each order needs its own `payment_id`, which a retry reuses.
    const { order_no, amount, currency } = order;
    const body = JSON.stringify({ order_no, payment_id: `pay-${order_no}`, amount, currency });
    const { outcome } = await (await fetchWithRetry("/payment-callback", { method: "POST", body })).json();
    status.textContent = outcome === "confirmed" ? "Paid. Thank you!" : "That was too late, and you will be refunded.";
  };
};
