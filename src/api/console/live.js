// Polling and live charts.

import { fetchJson } from "./api.js";
import { createElement, formatCount, formatError, renderCard, renderRow, setChildren } from "./dom.js";

/** @import { Json } from "./api.js" */

const POLL_INTERVAL_MS = 1000;
const SAMPLES_MAX = 60;

/**
 * Fetches `path` every second, while the returned element is in the document.
 * That element shows fetch errors, so that stale values are not mistaken for live ones.
 * @param {string} path @param {(response: Json) => void} onResponse
 */
export function startPolling(path, onResponse) {
  const error = createElement("p", { className: "error", role: "alert" });
  async function pollOnce() {
    if (!error.isConnected) return;
    await fetchJson(path)
      .then(onResponse)
      .then(
        () => setChildren(error),
        (caughtError) => setChildren(error, `Not live: ${formatError(caughtError)}`),
      );
    setTimeout(pollOnce, POLL_INTERVAL_MS);
  }
  setTimeout(pollOnce, POLL_INTERVAL_MS);
  return error;
}

/** @param {string} tag @param {Record<string, string>} attributes */
function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return element;
}

/** @param {string} title @param {string[]} series Series names, which are also the CSS classes that set their colours. */
export function createChart(title, series) {
  const svg = createSvgElement("svg", { viewBox: `0 0 ${SAMPLES_MAX - 1} 100`, preserveAspectRatio: "none", role: "img", "aria-label": title });
  const scale = createElement("small");
  const legend = renderRow();
  /** @type {Record<string, number>[]} */
  let samples = [];
  /** @param {Record<string, number>} sample */
  function addSample(sample) {
    samples = [...samples, sample].slice(-SAMPLES_MAX);
    const valueMax = Math.max(1, ...samples.flatMap((values) => series.map((name) => values[name])));
    const xStep = (SAMPLES_MAX - 1) / Math.max(samples.length - 1, 1);
    const computePoints = (/** @type {string} */ name) => samples.map((values, index) => `${index * xStep},${100 - (100 * values[name]) / valueMax}`);
    setChildren(svg, ...series.map((name) => createSvgElement("polyline", { class: name, points: computePoints(name).join(" ") })));
    setChildren(scale, `0 to ${formatCount(valueMax)}, over the last ${samples.length} s`);
    setChildren(legend, ...series.map((name) => createElement("span", { className: name }, `● ${name} ${formatCount(sample[name])}`)));
  }
  return { element: renderCard(title, scale, svg, legend), addSample };
}
