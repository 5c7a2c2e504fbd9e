// HTTP API requests and their bearer token.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // 0 when there was no response
  }
}

// Not a cookie, which the browser would also send to every other port of localhost.
export const hasToken = () => sessionStorage.getItem("token") !== null;

export function storeToken(text) {
  sessionStorage.setItem("token", text.trim().split("token=").pop().replace(/[^\w-]/g, ""));
}

/** Returns the response's JSON, a Blob for a file, or null for status 204. */
export async function callApi(method, path, { query = {}, body, signal } = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  // A tunnel whose remote end is down accepts requests and never responds.
  const timeoutSignal = AbortSignal.timeout(method === "GET" ? 10_000 : 300_000);
  let response, content = null;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { method, headers, body, signal: timeoutSignal });
    const isJson = response.headers.get("Content-Type") === "application/json";
    if (response.status !== 204) content = await (isJson ? response.json() : response.blob());
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, "The robot does not answer; check the connection.");
  }
  signal?.throwIfAborted(); // a late response must not fill a page that has been cleared
  if (!response.ok) throw new ApiError(response.status, content?.error ?? response.statusText);
  return content;
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Calls `poll` sequentially, at most once per `periodMs`, until `signal` aborts. */
export async function startPolling(periodMs, signal, poll, onApiError = () => {}) {
  while (!signal.aborted) {
    const periodElapsed = sleep(periodMs);
    try {
      await poll();
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof ApiError) onApiError(error);
      else reportError(error);
      await sleep(1000);
    }
    await periodElapsed;
  }
}

export function decodeImage(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return createImageBitmap(new Blob([bytes]));
}
