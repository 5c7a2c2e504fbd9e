// Shows one section at a time. A hidden section sends no requests and retains no data.

import { callApi, hasToken, startPolling, storeToken } from "./api.js";
import { $, setText } from "./dom.js";
import { enrollImages } from "./enrollment.js";
import { getCameraState, showHealth, watchHealth } from "./health.js";
import { watchLive } from "./live.js";
import { watchPeople } from "./people.js";

const TABS = new Map([["live", watchLive], ["people", watchPeople], ["health", watchHealth]]);
let blockingState = "connecting"; // or "locked", "offline", or null
let sectionController = new AbortController(), activeSection = null;

function updateRoute() {
  if (location.hash.startsWith("#token=")) {
    storeToken(location.hash);
    history.replaceState(null, "", "#live");
    pollHealth();
  }
  const tab = location.hash.slice(1), requestedSection = blockingState ?? (TABS.has(tab) ? tab : "live");
  const nextSection = document.hidden ? null : requestedSection;
  if (nextSection === activeSection) return;
  if (activeSection && nextSection) scrollTo(0, 0);
  activeSection = nextSection;
  sectionController.abort();
  sectionController = new AbortController();
  for (const element of document.querySelectorAll("main > section")) element.hidden = element.id !== requestedSection;
  for (const link of $("tabs").children) link.ariaCurrent = link.hash === `#${requestedSection}` ? "page" : null;
  $("tabs").hidden = blockingState !== null;
  TABS.get(activeSection)?.(sectionController.signal);
}

function showState(text, severity) {
  setText($("state"), text);
  $("state").dataset.severity = severity;
}

let healthController = new AbortController();

function pollHealth() {
  healthController.abort();
  const { signal } = (healthController = new AbortController());
  startPolling(1000, signal, async () => {
    if (document.hidden) return;
    const health = await callApi("GET", "health", { signal });
    showState(...getCameraState(health));
    showHealth(health);
    blockingState = null;
    updateRoute();
  }, (error) => {
    blockingState = error.status === 401 ? "locked" : "offline";
    showState(blockingState === "locked" ? "Locked" : "Offline", "error");
    setText($("token-error"), hasToken() ? "That token was refused. A restart makes a new one." : "");
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    updateRoute();
  });
}

$("unlock").onsubmit = (event) => {
  event.preventDefault();
  storeToken(event.target.elements.token.value);
  event.target.reset();
  pollHealth();
};

for (const button of document.querySelectorAll(".add-images")) button.onclick = () => $("files").click();
$("files").onchange = ({ target }) => {
  enrollImages([...target.files]);
  target.value = "";
};
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault(); // otherwise the browser navigates to the dropped image
  if (!blockingState && !document.querySelector("dialog[open]")) enrollImages([...event.dataTransfer.files]);
});

addEventListener("hashchange", updateRoute);
document.addEventListener("visibilitychange", updateRoute);
if (!location.hash.startsWith("#token=")) pollHealth();
updateRoute();
