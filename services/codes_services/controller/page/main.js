// The frame: the workers, the list of tunings, and the view that the address names.

import { get, poll } from "./api.js";
import { fill, h, report } from "./dom.js";
import { showLaunch } from "./launch.js";
import { showTuning } from "./tuning.js";

const main = document.querySelector("main");
const openId = () => location.hash.match(/^#\/tunings\/(\w+)$/)?.[1];
let leaving = new AbortController();

async function refreshFrame() {
  const [service, tunings] = await Promise.all([get("/service"), get("/tunings")]);
  const workers = service.coordinator ? `${service.busy} of ${service.workers} workers busy` : "No coordinator is running";
  fill(document.getElementById("workers"), workers);
  const items = tunings.map(({ id, name, state, created }) =>
    h("li", null, h("a", { id: `open-${id}`, href: `#/tunings/${id}`, "aria-current": id === openId() && "page" },
      name, h("small", null, `${state}, ${new Date(created).toLocaleString([], { dateStyle: "short", timeStyle: "short" })}`))));
  fill(document.getElementById("tunings"), items.length ? items : h("li", { class: "faint" }, "No tunings yet."));
}

function route() {
  leaving.abort();
  leaving = new AbortController();
  report();
  main.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  const view = h("div");
  main.replaceChildren(view);
  (openId() ? showTuning(view, openId(), leaving.signal) : showLaunch(view)).catch(report);
}

addEventListener("hashchange", () => {
  route();
  main.focus();
  refreshFrame().catch(report);
});
route();
poll(refreshFrame);
