// The camera frame, with a button over each face and a list row for each face.

import { callApi } from "./api.js";
import { drawTextureMap, watchCamera } from "./camera.js";
import { $, capitalize, clearCanvas, createElement, formatPercent, setText, showToast, syncChildren } from "./dom.js";
import { enrollFace } from "./enrollment.js";
import { watchEvents } from "./events.js";

const AXIS_COLORS = ["#ff5d5d", "#5dff7d", "#4aa3ff"];
const MAX_FREEZE_MS = 3000; // how long a pointer press may freeze the view
const frameCanvas = $("frame"), overlay = $("axes");
let displayedView = null; // the run, width and faces of the drawn frame
let frozenUntil = 0;

export function watchLive(signal) {
  watchCamera(signal, (view) => {
    if (!view) clearView("No frames are coming from the camera");
    else if (performance.now() > frozenUntil) renderView(view);
  });
  watchEvents(signal, $("live-events"), 6);
  signal.addEventListener("abort", () => clearView("Waiting for the camera"));
}

// The view is frozen between press and release, so a click selects the face that was pressed.
for (const area of [$("viewport"), $("faces")]) {
  area.addEventListener("pointerdown", () => (frozenUntil = performance.now() + MAX_FREEZE_MS));
}
for (const eventType of ["pointerup", "pointercancel"]) {
  addEventListener(eventType, () => (frozenUntil = Math.min(frozenUntil, performance.now() + 100)));
}

function clearView(statusText) {
  displayedView = null;
  frameCanvas.width = overlay.width = 0;
  $("boxes").replaceChildren();
  $("faces").replaceChildren();
  $("viewport").hidden = true;
  setText($("no-frame"), statusText);
}

function renderView(view) {
  const { run, width, height, faces, bitmap } = view;
  displayedView = { run, width, faces };
  $("viewport").hidden = false;
  setText($("no-frame"), "");
  $("viewport").style.setProperty("--aspect-ratio", width / height);
  drawFrame(bitmap, width, view.axes);
  const sortedFaces = [...faces].sort((a, b) => a.track_id - b.track_id);
  const getKey = (face) => `${run}/${face.track_id}`;
  syncChildren($("boxes"), sortedFaces, getKey, createBox, (box, face) => {
    const [x0, y0, x1, y1] = face.box;
    Object.assign(box.style, {
      left: `${(100 * x0) / width}%`,
      top: `${(100 * y0) / height}%`,
      width: `${(100 * (x1 - x0)) / width}%`,
      height: `${(100 * (y1 - y0)) / height}%`,
      zIndex: faces.length - faces.indexOf(face), // the nearest on top
    });
    box.dataset.status = face.status;
    box.classList.toggle("label-below", y0 < 0.12 * height);
    box.classList.toggle("label-right", x0 > 0.55 * width);
    setText(box.querySelector("bdi"), formatTitle(face));
    setText(box.querySelector("small"), face.name ? formatConfidence(face) : `#${face.track_id}`);
  });
  syncChildren($("faces"), sortedFaces, getKey, createRow, (row, face) => updateRow(row, face, view.textures));
}

function drawFrame(bitmap, width, axes) {
  if (frameCanvas.width !== bitmap.width || frameCanvas.height !== bitmap.height) {
    for (const canvas of [frameCanvas, overlay]) Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  }
  frameCanvas.getContext("2d").drawImage(bitmap, 0, 0);
  clearCanvas(overlay);
  const context = overlay.getContext("2d"), scale = bitmap.width / width;
  Object.assign(context, { lineWidth: Math.max(bitmap.width / 360, 1), lineCap: "round" });
  for (const [nose, ...endpoints] of axes) {
    endpoints.forEach(([x, y], axis) => {
      context.strokeStyle = AXIS_COLORS[axis];
      context.beginPath();
      context.moveTo(nose[0] * scale, nose[1] * scale);
      context.lineTo(x * scale, y * scale);
      context.stroke();
    });
  }
}

const formatConfidence = (face) => formatPercent(Math.min(face.confidence, 0.99)); // no match is certain
const isNotRequested = (face) => face.reason === "not requested";
const formatTitle = (face) => face.name ?? capitalize(face.status);

function selectFace(trackId) {
  const face = displayedView?.faces.find((candidate) => candidate.track_id === trackId);
  if (face) enrollFace(displayedView.run, face, frameCanvas, displayedView.width);
}

function createBox({ track_id }) {
  const label = createElement("span", {}, createElement("bdi"), " ", createElement("small"));
  return createElement("button", { className: "box", title: "Enrol this face", onclick: () => selectFace(track_id) }, label);
}

function createRow({ track_id }) {
  const query = { run: displayedView.run };
  const requestRecognition = () =>
    callApi("POST", `tracks/${track_id}/recognize`, { query }).catch((error) => showToast(error.message));
  return createElement("li", { className: "face" },
    createElement("canvas", { className: "map", width: 128, height: 128, ariaHidden: "true" }),
    createElement("div", { className: "text" },
      createElement("strong", {}, createElement("bdi")),
      createElement("span", { className: "detail status-text" }),
      createElement("span", { className: "detail position" }),
      createElement("progress", { max: 1, value: 0, title: "Share of the face seen" })),
    createElement("div", { className: "buttons" },
      createElement("button", { className: "recognize", ariaLabel: `Recognise face ${track_id}`, onclick: requestRecognition }, "Recognise"),
      createElement("button", { className: "enroll", onclick: () => selectFace(track_id) })));
}

function updateRow(row, face, textures) {
  const statusText = { known: `${formatConfidence(face)} sure`, unknown: "matches nobody", pending: face.reason };
  const verb = face.name ? "Add to" : "Enrol", button = row.querySelector(".enroll");
  row.dataset.status = face.status;
  setText(row.querySelector("bdi"), formatTitle(face));
  setText(row.querySelector(".status-text"), capitalize(statusText[face.status] ?? ""));
  setText(row.querySelector(".position"), `#${face.track_id} · ${Math.hypot(...face.position).toFixed(1)} m away`);
  setText(button, face.name ? "Add" : verb);
  button.ariaLabel = `${verb} face ${face.track_id}`;
  row.querySelector(".recognize").hidden = !isNotRequested(face);
  if (textures.has(face.track_id)) {
    drawTextureMap(row.firstChild, textures.get(face.track_id));
    row.querySelector("progress").value = textures.get(face.track_id).coverage;
  }
}
