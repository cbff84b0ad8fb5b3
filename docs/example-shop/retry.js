/**
 * Retries the identical request after a 503 or a lost connection. Any other response is final.
 * @param {string} url @param {RequestInit} request @param {() => void} [onRetry]
 * @returns {Promise<Response>}
 */
export async function fetchWithRetry(url, request, onRetry) {
  for (let attempt = 1; attempt <= 30; attempt++) {
    const response = await fetch(url, request).catch(() => null);
    if (response && response.status !== 503) return response;
    onRetry?.();
    // Jitter prevents all clients from retrying at the same time.
    const delaySeconds = Number(response?.headers.get("Retry-After") ?? 1) * (1 + Math.random() / 2);
    await new Promise((resolve) => setTimeout(resolve, delaySeconds * 1000));
  }
  throw new Error("The request failed after 30 attempts.");
}
