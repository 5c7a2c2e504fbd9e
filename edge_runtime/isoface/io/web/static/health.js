// The camera state, the frame rate and the latency of each pipeline stage.

import { $, capitalize, createElement, renderDescriptionList, setText, syncChildren } from "./dom.js";
import { setServerTime, watchEvents } from "./events.js";

export const watchHealth = (signal) => watchEvents(signal, $("health-events"), 40);

/** Returns the header's [text, severity]. */
export function getCameraState({ camera, rate }) {
  if (camera === "live") return [`Live · ${Math.round(rate)} fps`, "ok"];
  return camera === "silent" ? ["Camera silent", "error"] : ["No frames yet", "warning"];
}

export function showHealth(health) {
  setServerTime(health.now);
  const stages = Object.entries(health.stage_ms), timesMs = stages.map(([, timeMs]) => timeMs);
  const totalMs = timesMs.reduce((sum, timeMs) => sum + timeMs, 0);
  renderDescriptionList($("metrics"), [
    ["Camera", capitalize(health.camera), health.problem ?? health.source],
    ["Rate", `${health.rate.toFixed(1)} fps`, `${health.frames.toLocaleString()} frames so far`],
    ["Latency", stages.length ? `${totalMs.toFixed(1)} ms` : "–", "to process one frame"],
    ["Back end", health.backend, `${health.pack} pack${health.on_request ? ", on request" : ""} · isoface ${health.isoface}`],
  ]);
  $("metrics").dataset.severity = getCameraState(health)[1];
  const createRow = ([stage]) =>
    createElement("li", {},
      createElement("span", {}, capitalize(stage)),
      createElement("progress", { ariaHidden: "true" }),
      createElement("output", { ariaLive: "off" }));
  syncChildren($("stages"), stages, ([stage]) => stage, createRow, (row, [, timeMs]) => {
    row.children[1].value = timeMs / Math.max(...timesMs, 0.01);
    setText(row.lastChild, `${timeMs.toFixed(2)} ms`);
  });
}
