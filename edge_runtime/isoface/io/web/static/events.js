// The latest events. Each poll fetches the whole list, so a forgotten name disappears immediately.

import { callApi, startPolling } from "./api.js";
import { createElement, setText, syncChildren } from "./dom.js";

const EVENT_LABELS = { appeared: "appeared", recognized: "was recognised", withdrawn: "is no longer recognised", lost: "left" };
let serverTime = 0;

/** Sets the current time, in the time base of the server's timestamps. */
export function setServerTime(seconds) {
  serverTime = seconds;
}

export function watchEvents(signal, list, latest) {
  startPolling(1000, signal, async () => {
    const { events } = await callApi("GET", "events", { query: { latest }, signal });
    const visibleEvents = events.filter((event) => event.name || ["appeared", "lost"].includes(event.kind)).reverse();
    const createRow = () => createElement("li", {},
      createElement("span", {}, createElement("bdi"), " ", createElement("span")),
      createElement("time"));
    syncChildren(list, visibleEvents, (event) => `${event.run}/${event.sequence}`, createRow, (row, event) => {
      row.dataset.kind = event.kind;
      setText(row.firstChild.firstChild, event.name ?? `Face #${event.track_id}`);
      setText(row.firstChild.lastChild, EVENT_LABELS[event.kind]);
      setText(row.lastChild, formatAge(serverTime - event.timestamp));
    });
  });
  signal.addEventListener("abort", () => list.replaceChildren());
}

function formatAge(seconds) {
  const [unitSeconds, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([unitSeconds]) => seconds >= unitSeconds) ?? [];
  return unit ? `${Math.floor(seconds / unitSeconds)} ${unit} ago` : "now";
}
