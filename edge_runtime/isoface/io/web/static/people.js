// The list of people, and one person's head and record.

import { callApi, startPolling } from "./api.js";
import { $, createElement, formatCount, renderDescriptionList, setText, showConfirmDialog, showToast, syncChildren } from "./dom.js";
import { clearHead, showHead } from "./head.js";

const MAX_LISTED_PEOPLE = 50;
const DATE_FORMAT = { dateStyle: "medium" }, DATE_TIME_FORMAT = { ...DATE_FORMAT, timeStyle: "short" };
const formatDate = (iso, style) => new Date(iso).toLocaleString([], style);
let sectionSignal, pollController = new AbortController();
let selectedId = null, person = null, headVersion = null;

export function watchPeople(signal) {
  sectionSignal = signal;
  restartPolling();
  signal.addEventListener("abort", () => {
    pollController.abort();
    $("names").replaceChildren();
    showPerson(null);
  });
}

/** Aborts pending requests, so that no stale response is rendered after a change. */
function restartPolling() {
  pollController.abort();
  if (sectionSignal.aborted) return;
  const { signal } = (pollController = new AbortController());
  startPolling(1500, signal, async () => {
    const search = $("search").value;
    const { people, total } = await callApi("GET", "people", { query: { search, limit: MAX_LISTED_PEOPLE }, signal });
    setText($("total"), String(total));
    setText($("truncation-note"),
      total > MAX_LISTED_PEOPLE ? `These are the newest ${MAX_LISTED_PEOPLE}; search for the others.` : "");
    $("names").dataset.empty = search ? "No name matches." : "Nobody is enrolled yet. Choose a face under Live, or drop photos here.";
    syncChildren($("names"), people, (entry) => entry.person_id, createRow, updateRow);
    const listed = people.find((entry) => entry.person_id === selectedId);
    showPerson(selectedId && (listed ?? (await callApi("GET", `people/${selectedId}`, { signal }).catch(handleNotFound))));
  });
}

function handleNotFound(error) {
  if (error.status !== 404) throw error;
  return (selectedId = null);
}

function createRow({ person_id }) {
  const avatar = createElement("span", { className: "avatar", ariaHidden: "true" });
  avatar.style.setProperty("--hue", parseInt(person_id.slice(-4), 36) % 360);
  const text = createElement("span", { className: "text" },
    createElement("strong", {}, createElement("bdi")),
    createElement("span", { className: "detail" }));
  return createElement("li", {}, createElement("button", { className: "name" }, avatar, text));
}

function updateRow(row, entry) {
  const initials = entry.name.match(/(?<!\p{L})\p{L}/gu) ?? ["#"];
  setText(row.querySelector(".avatar"), initials.slice(0, 2).join("").toUpperCase());
  setText(row.querySelector("bdi"), entry.name);
  setText(row.querySelector(".detail"), entry.expires
    ? `Until ${formatDate(entry.expires, DATE_FORMAT)}`
    : `Since ${formatDate(entry.enrolled_at, DATE_FORMAT)}`);
  row.firstChild.ariaCurrent = entry.person_id === selectedId ? "true" : null;
  row.firstChild.onclick = () => {
    selectedId = entry.person_id;
    showPerson(entry);
    $("person-name").focus({ preventScroll: true });
    $("person").scrollIntoView({ block: "nearest" });
    restartPolling();
  };
}

function showPerson(next) {
  if (person?.person_id !== next?.person_id) {
    $("confirm").close(); // it refers to the previous person
    clearHead();
  }
  person = next;
  $("person").hidden = !person;
  $("no-selection").hidden = Boolean(person);
  setText($("person-name"), person?.name ?? "");
  renderDescriptionList($("person-details"), !person ? [] : [
    ["Enrolled", formatDate(person.enrolled_at, DATE_TIME_FORMAT)],
    ["Consent", person.consent ?? "No note"],
    ["Expires", person.expires ? formatDate(person.expires, DATE_TIME_FORMAT) : "Never"],
    ["Stored", formatCount(person.samples, "view") + (person.has_learned ? ", and what was learned since" : "")],
  ]);
  $("drop-learned").disabled = !person?.has_learned;
  const version = person && `${person.person_id}/${person.samples}/${person.has_learned}`;
  if (version === headVersion) return;
  headVersion = version;
  if (person) showHead(callApi("GET", `people/${person.person_id}/head`));
}

/** Returns an action bound to the currently selected person, even if the selection changes later. */
function createPersonAction(method, suffix, successMessage, getBody = () => undefined) {
  const path = `people/${person.person_id}${suffix}`;
  return async () => {
    await callApi(method, path, { body: getBody() });
    showToast(successMessage);
    restartPolling();
  };
}

$("search").oninput = restartPolling;

$("rename").onclick = () => {
  const name = createElement("input", { value: person.name, required: true, maxLength: 200, dir: "auto", spellcheck: false });
  showConfirmDialog({
    title: `Rename ${person.name}`,
    text: "",
    fields: [createElement("label", {}, "New name", name)],
    confirmLabel: "Rename",
    onConfirm: createPersonAction("PATCH", "", "Renamed.", () => ({ name: name.value })),
  });
  name.select();
};

$("merge").onclick = () => {
  const { person_id, name } = person;
  const search = createElement("input", { type: "search", spellcheck: false });
  const into = createElement("select", { required: true, size: 5 });
  const force = createElement("input", { type: "checkbox" }), ignoreExpiry = createElement("input", { type: "checkbox" });
  const dialogController = new AbortController(), { signal } = dialogController;
  $("confirm").addEventListener("close", () => dialogController.abort(), { once: true });
  startPolling(500, signal, async () => {
    const { people } = await callApi("GET", "people", { query: { search: search.value, limit: MAX_LISTED_PEOPLE }, signal });
    const mergeTargets = people.filter((entry) => entry.person_id !== person_id), getPersonId = (entry) => entry.person_id;
    syncChildren(into, mergeTargets, getPersonId,
      (entry) => new Option("", getPersonId(entry)), (option, entry) => setText(option, entry.name));
  });
  const mergePerson = createPersonAction("POST", "/merge", "The two records are one now.",
    () => ({ into: into.value, force: force.checked, ignore_expiry: ignoreExpiry.checked }));
  showConfirmDialog({
    title: `Merge ${name} into another record`,
    text: "For one person who was enrolled twice. The other record keeps its name. This cannot be undone.",
    fields: [
      createElement("label", {}, "Search", search),
      createElement("label", {}, "Record to keep", into),
      createElement("label", { className: "check" }, ignoreExpiry, "Keep these samples past their own expiry"),
      createElement("label", { className: "check" }, force, "Force it: skip the face check and the expiry check"),
    ],
    confirmLabel: "Merge",
    onConfirm: async () => {
      const targetId = into.value;
      await mergePerson();
      selectedId = targetId;
    },
  });
};

$("drop-learned").onclick = () => showConfirmDialog({
  title: `Drop what was learned about ${person.name}?`,
  text: "The enrolment stays. What live frames have added to it is erased.",
  confirmLabel: "Drop",
  onConfirm: createPersonAction("DELETE", "/learned", "Only the enrolment is left."),
});

$("forget").onclick = () => {
  const forgetPerson = createPersonAction("DELETE", "", "Forgotten.");
  showConfirmDialog({
    title: `Forget ${person.name}?`,
    text: "Their pictures, head and name are erased from the robot. This cannot be undone.",
    confirmLabel: "Forget",
    isDestructive: true,
    onConfirm: async () => {
      await forgetPerson();
      $("search").value = "";
      $("names").replaceChildren();
      showPerson((selectedId = null));
      restartPolling();
    },
  });
};

$("export").onclick = async () => {
  const { person_id, name } = person;
  try {
    const href = URL.createObjectURL(await callApi("GET", `people/${person_id}/export`));
    createElement("a", { href, download: `${name}.zip` }).click(); // the browser sanitizes the file name
    setTimeout(() => URL.revokeObjectURL(href), 2000);
  } catch (error) {
    showToast(error.message);
  }
};
