// The enrollment dialog: name and consent, then guidance or an upload, then the result.

import { callApi, sleep, startPolling } from "./api.js";
import { drawFace, drawTextureMap, watchCamera } from "./camera.js";
import { $, capitalize, clearCanvas, createElement, formatCount, formatPercent, runUncancelable, setText, showToast } from "./dom.js";

const MAX_IMAGES = 100, MAX_UPLOAD_BYTES = 63 * 2 ** 20, MAX_PREVIEWS = 6;
const GUIDED_SECONDS = 15;
const SLOW_POLL_MS = 150; // a poll that takes longer is probably the one that stores the person
const DUPLICATE_FACE_STATUS = 422;
const DEFAULT_CONSENT = "Agreed at the console";
const dialog = $("enroll"), form = $("enroll-form"), fields = form.elements;
let dialogController = new AbortController();

/**
 * The dialog shows the face at the time of selection, and is bound to its `track_id` and `run`.
 * If the track ends, no other track replaces it.
 */
export function enrollFace(run, selectedFace, image, width) {
  const { track_id } = selectedFace;
  const signal = openDialog(`Enrol face #${track_id}`, (options) => runGuidedEnrollment(run, { ...options, track_id }, signal));
  const statusText = selectedFace.name ? "Already known. The same name adds to that record." : "Check that this is the person you mean.";
  $("selected-face").hidden = false;
  drawFace($("selected-face"), image, width, selectedFace.box);
  fields.name.value = selectedFace.name ?? "";
  fields.name.oninput();
  setText($("enroll-status"), statusText);
  watchCamera(signal, (view) => {
    const face = view?.run === run && view.faces.find((item) => item.track_id === track_id);
    setText($("enroll-status"), face ? statusText : "This face is out of view. If it is back, cancel and choose it again.");
    $("enroll-submit").disabled = !face;
    // Forgetting a person ends their track, and their name must not remain in the form.
    if (!face && fields.name.value === selectedFace.name) {
      fields.name.value = "";
      showExistingRecord(null);
    }
    if (!face) return clearCanvas($("live-face"));
    drawFace($("live-face"), view.bitmap, view.width, face.box);
    if (view.textures.has(track_id)) drawTextureMap($("live-texture"), view.textures.get(track_id));
  });
}

export function enrollImages(files) {
  if (!files.length) return;
  if (files.length > MAX_IMAGES || files.reduce((sum, file) => sum + file.size, 0) > MAX_UPLOAD_BYTES) {
    return showToast(`That is too much at once; choose up to ${MAX_IMAGES} photos of 63 MB in all.`);
  }
  const insertFileNames = (text) => text.replace(/\bimage (\d+)/, (match, number) => files[number - 1]?.name ?? match);
  const signal = openDialog("Enrol from photos", async (options) => {
    const body = new FormData();
    for (const [key, value] of Object.entries(options)) if (value) body.append(key, value);
    for (const file of files) body.append("photos", file);
    setText($("enroll-status"), "Sending and examining the photos…");
    try {
      const report = await runUncancelable(dialog, () => callApi("POST", "enrollments/photos", { body }));
      return { ...report, refused: report.refused.map((item) => ({ ...item, source: insertFileNames(item.source) })) };
    } catch (error) {
      throw Object.assign(error, { message: insertFileNames(error.message) });
    } finally {
      if (!signal.aborted) setText($("enroll-status"), statusText);
    }
  });
  const statusText = `${formatCount(files.length, "photo")} of one person.`;
  setText($("enroll-status"), statusText);
  $("previews").replaceChildren(...files.slice(0, MAX_PREVIEWS).map(createPreview));
}

function createPreview(file) {
  const canvas = createElement("canvas", { width: 160, height: 160, title: file.name });
  createImageBitmap(file, { resizeWidth: 160, resizeQuality: "medium" }).then((bitmap) => {
    canvas.height = bitmap.height;
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
  }, () => canvas.remove()); // few browsers decode HEIC, but the server does
  return canvas;
}

function openDialog(title, enroll) {
  resetDialog();
  const { signal } = (dialogController = new AbortController());
  setText($("enroll-title"), title);
  let isBusy = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    setText($("enroll-error"), "");
    try {
      const report = await enroll(readOptions(await findPerson(fields.name.value, signal)));
      if (!report) dialog.close();
      else if (!signal.aborted) showResult(report, signal);
      else showToast("The enrolment had already been stored; see People.");
    } catch (error) {
      if (signal.aborted) return;
      showStep("enroll-form", fields.name);
      setText($("enroll-error"), error.message);
      if (error.status === DUPLICATE_FACE_STATUS) $("force").hidden = false;
    }
    isBusy = false;
  };
  dialog.showModal();
  showStep("enroll-form", fields.name);
  return signal;
}

function resetDialog() {
  dialogController.abort();
  form.reset();
  form.onsubmit = null;
  dialog.oncancel = null;
  fields.expiry.onchange();
  showExistingRecord(null);
  $("selected-face").hidden = $("force").hidden = true;
  $("enroll-submit").disabled = false;
  for (const id of ["selected-face", "live-face", "live-texture"]) clearCanvas($(id));
  for (const id of ["previews", "enroll-error", "hint", "result-title", "remarks"]) $(id).replaceChildren();
}

function showStep(id, focusTarget) {
  for (const step of dialog.children) step.hidden = step.id !== id;
  focusTarget.focus();
}

/** Returns the enrolled person with exactly that name, if any. */
async function findPerson(text, signal) {
  const name = text.normalize("NFC").trim();
  const { people } = name ? await callApi("GET", "people", { query: { search: name }, signal }) : { people: [] };
  return people.find((person) => person.name === name);
}

/** Shows the stored values that blank fields retain. */
function showExistingRecord(person) {
  const [unchanged, never] = fields.expiry.options;
  setText($("existing-record"), person ? "This name is enrolled, so the face is added to that record." : "");
  fields.consent.placeholder = person?.consent ?? DEFAULT_CONSENT;
  setText(unchanged, person?.expires ? `As before: ${new Date(person.expires).toLocaleDateString([], { dateStyle: "medium" })}` : "Never");
  never.hidden = !person?.expires;
  if (never.hidden && never.selected) unchanged.selected = true;
  $("clear-consent").hidden = !person?.consent;
  if (!person?.consent) fields.clear_consent.checked = false;
}

/** Null retains the stored value. DEFAULT_CONSENT applies only to a person without a consent note. */
function readOptions(existing) {
  const clear_consent = fields.clear_consent.checked;
  return {
    name: fields.name.value,
    consent: fields.consent.value.trim() || (clear_consent || existing?.consent ? null : DEFAULT_CONSENT),
    expires: readExpiry(),
    clear_consent,
    force: fields.force.checked,
  };
}

function readExpiry() {
  const expiry = fields.expiry.value;
  if (expiry === "" || expiry === "never") return expiry || null;
  const end = expiry === "date" ? new Date(`${fields.last_day.value}T00:00`) : new Date();
  if (expiry !== "date") end.setDate(end.getDate() + Number(expiry));
  end.setHours(23, 59, 59, 0);
  return end.toISOString();
}

/** Returns the enrollment report, or null if canceled. The dialog stays open until then. */
async function runGuidedEnrollment(run, request, signal) {
  let shouldSaveNow = false, isCanceled = false;
  $("save-now").onclick = () => (shouldSaveNow = true);
  dialog.oncancel = (event) => {
    event.preventDefault();
    isCanceled = true; // also during a slow poll, which may turn out to store nothing
  };
  const query = { run };
  try {
    let response = await callApi("POST", "enrollments/live", { query, body: { ...request, seconds: GUIDED_SECONDS } });
    if (!signal.aborted) showStep("guidance", $("save-now"));
    while (response.type === "progress") {
      if (!signal.aborted) setText($("hint"), capitalize(response.hint));
      $("coverage").value = response.coverage;
      await sleep(200);
      const path = `enrollments/live/${response.ticket}`;
      if (signal.aborted || isCanceled || shouldSaveNow) {
        await callApi("DELETE", path);
        if (signal.aborted || isCanceled) return null;
        return await runUncancelable(dialog, () => callApi("POST", "enrollments/track", { query, body: request }));
      }
      const poll = callApi("POST", path);
      response = (await Promise.race([poll, sleep(SLOW_POLL_MS)])) ?? (await runUncancelable(dialog, () => poll));
    }
    return { ...response, isCanceled };
  } finally {
    if (!signal.aborted) dialog.oncancel = null;
  }
}

function showResult({ person, accepted, coverage, refused, lookalike, isCanceled }, signal) {
  const createRemark = (text, className = "") => createElement("li", { className }, text);
  setText($("result-title"), `${person.name} is enrolled`);
  $("remarks").replaceChildren(
    ...(isCanceled ? [createRemark("It was too late to cancel. To undo it, forget the person under People.", "warning")] : []),
    createRemark(`${formatCount(accepted, "view")} stored; ${formatPercent(coverage)} of the face has been seen well.`),
    ...refused.map(({ source, reason }) => createRemark(`Left out ${source}: ${reason}`, "warning")),
    ...(lookalike ? [createRemark(`This face also matches ${lookalike}. If they are one person, merge the records under People.`, "warning")] : []));
  showStep("result", $("result-close"));
  const fetchPerson = () => callApi("GET", `people/${person.person_id}`, { signal });
  startPolling(1500, signal, fetchPerson, ({ status }) => status === 404 && dialog.close());
}

fields.name.oninput = async () => {
  const name = fields.name.value;
  $("force").hidden = true;
  fields.force.checked = false;
  await sleep(150); // debounce
  if (name !== fields.name.value) return;
  const person = await findPerson(name, dialogController.signal).catch(() => null); // submit repeats the lookup
  if (name === fields.name.value) showExistingRecord(person);
};
fields.expiry.onchange = () => {
  fields.last_day.required = fields.expiry.value === "date";
  $("last-day").hidden = !fields.last_day.required;
};
dialog.addEventListener("close", () => dialog.open || resetDialog());
