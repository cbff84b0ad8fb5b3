// The dead letter view and the cluster view.

import { fetchJson, sendRequest, session } from "./api.js";
import {
  createElement,
  formatCount,
  refreshChildren,
  refreshView,
  renderBadge,
  renderButton,
  renderCard,
  renderProperties,
  renderTime,
  showNotice,
} from "./dom.js";
import { renderList, renderTable } from "./list.js";
import { startPolling } from "./live.js";

/** @import { Json } from "./api.js" */

/** @param {Json} deadLetter */
async function retryDeadLetter(deadLetter) {
  const { status } = await sendRequest("POST", `dead-letters/${deadLetter.id}/retry`);
  showNotice(`It was ${status}.`);
  refreshView();
}

export const renderDeadLettersView = () => [
  createElement("h1", {}, "Dead letters"),
  renderCard(
    "",
    renderList(
      "dead-letters",
      {
        Time: (deadLetter) => renderTime(deadLetter.created_at),
        What: (deadLetter) => (deadLetter.event ? `${deadLetter.event.type} to ${deadLetter.destination}` : `a row of ${deadLetter.table}`),
        Error: (deadLetter) => (deadLetter.response_body ? `${deadLetter.error}: ${deadLetter.response_body}` : deadLetter.error),
        Content: (deadLetter) =>
          createElement("details", {}, createElement("summary", {}, "Show"), JSON.stringify(deadLetter.event ?? deadLetter.row)),
        Action: (deadLetter) => session.hasRole("manage") && renderButton("Retry", () => retryDeadLetter(deadLetter)),
      },
      "Nothing has been rejected.",
    ),
  ),
];

/** @param {number | null} number */
const formatOptionalCount = (number) => (number === null ? "unreachable" : formatCount(number));

export async function renderClusterView() {
  const body = createElement("div", { className: "list" });
  /** @param {Json} cluster */
  function showCluster(cluster) {
    const leaderlessCount = cluster.partitions.filter((/** @type {Json} */ partition) => !partition.leader).length;
    refreshChildren(
      body,
      renderCard(
        "",
        renderProperties(
          { Nodes: cluster.nodes.length, "Without a leader": leaderlessCount, "SQL lag, records": formatOptionalCount(cluster.lag) },
          "figures",
        ),
      ),
      renderCard(
        "Nodes",
        renderTable(cluster.nodes, {
          Address: (node) => node.address,
          State: (node) => renderBadge(node.state),
          "Partitions led": (node) => node.leads,
        }),
      ),
      renderCard(
        "Partitions",
        renderTable(cluster.partitions, {
          Partition: (status) => status.partition,
          Leader: (status) => status.leader ?? renderBadge("unreachable"),
          Records: (status) => formatOptionalCount(status.records),
          Lag: (status) => formatOptionalCount(status.lag),
        }),
      ),
    );
  }
  showCluster(await fetchJson("cluster"));
  return [createElement("h1", {}, "Cluster"), startPolling("cluster", showCluster), body];
}
