// The release, and the state of each shard and replica.

import { askForToken, call } from "./api.js";
import { button, byId, fill, html } from "./dom.js";
import { counted, number, sentence } from "./wording.js";

const REFRESH_MS = 5_000;

export function watchCluster() {
  byId("cluster").addEventListener("toggle", showCluster);
  setInterval(() => byId("cluster").open && !document.hidden && showCluster(), REFRESH_MS);
}

export async function showCluster() {
  const [summary, panel] = [byId("cluster-summary"), byId("cluster-state")];
  let status;
  try {
    status = await call("AdminService/GetStatus");
  } catch (failure) {
    const cause = failure.needsToken ? "needs a token with the admin scope" : "cannot be read";
    if (summary.textContent === cause) return; // A new button would lose the keyboard's focus.
    summary.textContent = cause;
    const ask = failure.needsToken && button("Give a token", () => askForToken(failure));
    fill(panel, html("p", {}, sentence(failure.message)), ask);
    return;
  }
  const { shards = [], otherServers = [], gateways = [] } = status;
  const isServing = ({ state }) => state === "SERVING";
  const served = shards.filter(({ replicas = [] }) => replicas.some(isServing)).length;
  const health = html(
    "span", { class: served === shards.length ? "well" : "unwell" },
    `${served} of ${counted(shards.length, "shard")} serving`,
  );
  fill(summary, `release ${status.releaseId} · `, health);
  const state = (each) =>
    html("span", { class: isServing(each) ? "well" : "unwell" }, each.state.toLowerCase());
  const row = (shard, replica) => [
    shard, replica.address, state(replica), number(replica.ads ?? 0),
    `${number(replica.lagSeconds ?? 0, 1)} s`,
  ];
  const rows = [
    ...shards.flatMap(({ shard, replicas = [{ address: "none", state: "DOWN" }] }) =>
      replicas.map((replica) => row(shard, replica)),
    ),
    ...otherServers.map((replica) => row("none", replica)),
  ];
  const trained = status.modelTrainTime && `, trained on ${status.modelTrainTime.slice(0, 10)}`;
  fill(
    panel,
    html(
      "p", {},
      `The model is ${status.modelId}`, trained, ". ",
      `Gateways serving: ${gateways.filter(isServing).length} of ${gateways.length}.`,
      status.fixedDate && ` The ads are those open on ${status.fixedDate}.`,
      status.tritonUnavailable && " Triton does not answer.",
    ),
    html(
      "table", {},
      html(
        "tr", {},
        ["Shard", "Replica", "State", "Ads", "Lag"].map((name) => html("th", {}, name)),
      ),
      rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)))),
    ),
  );
}
