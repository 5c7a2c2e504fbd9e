// DOM helpers that build the page from elements and text. No string is parsed as markup.

export const $ = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Skips unchanged text, so that a screen reader does not announce it again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Reconciles the children of `list` with `items`. An element keeps its key for its lifetime, so
 * neither the focus nor a pointer press in progress can transfer to another face or person.
 */
export function syncChildren(list, items, getKey, createChild, updateChild) {
  const keys = items.map((item) => String(getKey(item))), retained = new Map();
  for (const child of [...list.children]) {
    if (keys.includes(child.dataset.key)) retained.set(child.dataset.key, child);
    else child.remove();
  }
  items.forEach((item, index) => {
    const child = retained.get(keys[index]) ?? createChild(item);
    child.dataset.key = keys[index];
    if (list.children[index] !== child) list.insertBefore(child, list.children[index] ?? null);
    updateChild(child, item, index);
  });
}

/** Renders `rows` of [term, ...descriptions] in a <dl>. */
export function renderDescriptionList(list, rows) {
  const createChild = ([term, ...texts]) =>
    createElement("div", {}, createElement("dt", {}, term), ...texts.map(() => createElement("dd")));
  syncChildren(list, rows, ([term]) => term, createChild, (row, texts) =>
    texts.forEach((text, index) => setText(row.children[index], text)));
}

export const clearCanvas = (canvas) => canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
export const formatPercent = (fraction) => `${Math.floor(100 * fraction)}%`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

let toastTimer;

export function showToast(text) {
  setText($("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setText($("toast"), ""), 5000);
}

/** Runs a `request` that cannot be canceled. Until it ends, `dialog` stays open and is marked busy. */
export async function runUncancelable(dialog, request) {
  const buttons = [...dialog.querySelectorAll("button")];
  const setBusy = (isBusy) => {
    dialog.ariaBusy = isBusy ? "true" : null;
    // Not `disabled`, which would drop the focus out of the dialog.
    for (const button of buttons) button.ariaDisabled = isBusy ? "true" : null;
    for (const note of dialog.querySelectorAll(".busy-note")) setText(note, isBusy ? "This is running, and cannot be cancelled." : "");
  };
  setBusy(true);
  try {
    return await request();
  } finally {
    setBusy(false);
  }
}

/** Handles Cancel, Escape and the back gesture. A "cancel" listener may keep the dialog open. */
function requestClose(dialog) {
  if (dialog.dispatchEvent(new Event("cancel", { cancelable: true }))) dialog.close();
}

/** If `onConfirm` throws, the dialog stays open and shows the error. */
export function showConfirmDialog({ title, text, confirmLabel, isDestructive = false, fields = [], onConfirm }) {
  const dialog = $("confirm"), button = $("confirm-submit");
  setText($("confirm-title"), title);
  setText($("confirm-text"), text);
  setText(button, confirmLabel);
  button.className = isDestructive ? "primary danger" : "primary";
  $("confirm-fields").replaceChildren(...fields);
  dialog.firstElementChild.onsubmit = async (event) => {
    event.preventDefault();
    if (dialog.ariaBusy) return;
    try {
      await runUncancelable(dialog, onConfirm);
      dialog.close();
    } catch (error) {
      if (dialog.open) setText($("confirm-error"), error.message);
      else showToast(error.message);
    }
  };
  dialog.showModal();
}

$("confirm").addEventListener("close", () => {
  if ($("confirm").open) return; // reopened before this event fired
  for (const id of ["confirm-title", "confirm-text", "confirm-fields", "confirm-error"]) $(id).replaceChildren();
  $("confirm").firstElementChild.onsubmit = null;
});

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("cancel", (event) => dialog.ariaBusy && event.preventDefault());
  for (const button of dialog.querySelectorAll(".close")) button.onclick = () => requestClose(dialog);
}

// A browser lets a page prevent only the first of two Escapes, unless the key itself is handled.
addEventListener("keydown", (event) => {
  const dialog = document.querySelector("dialog[open]");
  if (event.key !== "Escape" || event.isComposing || !dialog) return;
  event.preventDefault();
  requestClose(dialog);
});
