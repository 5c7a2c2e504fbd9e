// Polls frames while there is a subscriber. The next frame is requested after the last is drawn.

import { callApi, decodeImage, startPolling } from "./api.js";

const FRAME_PERIOD_MS = 66, MAP_PERIOD_MS = 300;
const subscribers = new Set();
let pollController;

/**
 * `onView` receives each view, or null when no frames arrive. A view's `bitmap` is valid only during
 * the call, and `textures`, a Map by track id, is filled at most once per MAP_PERIOD_MS.
 */
export function watchCamera(signal, onView) {
  subscribers.add(onView);
  signal.addEventListener("abort", () => {
    subscribers.delete(onView);
    if (!subscribers.size) pollController.abort();
  });
  if (subscribers.size === 1) pollViews((pollController = new AbortController()).signal);
}

function pollViews(signal) {
  const notifySubscribers = (view) => signal.aborted || subscribers.forEach((onView) => onView(view));
  let lastMapsTime = -Infinity;
  startPolling(FRAME_PERIOD_MS, signal, async () => {
    if (document.hidden) return;
    const maps = performance.now() - lastMapsTime > MAP_PERIOD_MS;
    const view = await callApi("GET", "view", { query: { maps }, signal });
    if (!view) return notifySubscribers(null);
    const [bitmap, ...mapBitmaps] = await Promise.all([view, ...view.maps].map((item) => decodeImage(item.picture)));
    const textures = new Map(view.maps.map(({ track_id, coverage }, i) => [track_id, { coverage, bitmap: mapBitmaps[i] }]));
    if (maps) lastMapsTime = performance.now();
    notifySubscribers({ ...view, bitmap, textures, faces: view.result.faces });
    for (const item of [bitmap, ...mapBitmaps]) item.close();
  }, () => notifySubscribers(null));
}

/** Fills a square canvas with one face. `source` shows the whole frame, which is `width` wide. */
export function drawFace(canvas, source, width, [x0, y0, x1, y1]) {
  const context = canvas.getContext("2d"), side = 1.4 * Math.max(x1 - x0, y1 - y0), scale = canvas.width / side;
  context.setTransform(scale, 0, 0, scale, (scale * (side - x0 - x1)) / 2, (scale * (side - y0 - y1)) / 2);
  context.fillStyle = "#000";
  context.fillRect((x0 + x1 - side) / 2, (y0 + y1 - side) / 2, side, side);
  context.drawImage(source, 0, 0, width, (width * source.height) / source.width);
  // Dim the area outside the face's ellipse, which may contain an adjacent face.
  context.fillStyle = "#0008";
  context.beginPath();
  context.rect((x0 + x1 - side) / 2, (y0 + y1 - side) / 2, side, side);
  context.ellipse((x0 + x1) / 2, (y0 + y1) / 2, 0.62 * (x1 - x0), 0.64 * (y1 - y0), 0, 0, 2 * Math.PI);
  context.fill("evenodd");
  context.resetTransform();
}

export function drawTextureMap(canvas, { bitmap }) {
  const context = canvas.getContext("2d");
  context.globalCompositeOperation = "copy";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
}
