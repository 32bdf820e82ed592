// Calls to weir's public API. The token lives in the tab's session storage and in no cookie, so the
// browser never sends it of its own accord.

const TIMEOUT_MS = 15000;
const KEY = "weir.token";

let onSignedOut = () => {};
let clockOffset = 0;

export class Problem extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // 0 if there was no answer
  }
}

export const hasToken = () => sessionStorage.getItem(KEY) !== null;
export const setToken = (token) => sessionStorage.setItem(KEY, token);
export const forgetToken = () => sessionStorage.removeItem(KEY);
export const whenSignedOut = (listener) => (onSignedOut = listener);

// The daemon's clock, which the browser's may not agree with.
export const now = () => Date.now() + clockOffset;

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const sandboxPath = (id) => `/v1/sandboxes/${encodeURIComponent(id)}`;

async function send(method, path, { body, signal, token }) {
  const headers = { Authorization: `Bearer ${token ?? sessionStorage.getItem(KEY)}` };
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) })
    .catch(() => {
      throw new Problem(0, "weir does not answer");
    });
  if (response.ok) return response;

  const { detail } = await response.json().catch(() => ({}));
  const problem = new Problem(response.status, detail ?? `HTTP status ${response.status}`);
  if (response.status === 401 && token === undefined) onSignedOut(problem);
  throw problem;
}

export async function call(method, path, body, token) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await send(method, path, { body, token, signal });
  return response.status === 204 ? null : response.json();
}

export const get = (path, parameters = {}) => call("GET", path + query(parameters));

export async function getStatus() {
  const status = await get("/v1/status");
  clockOffset = Date.parse(status.time) - Date.now();
  return status;
}

// Gives `take` each event after number `after`, until the stream ends.
export async function follow(after, signal, take) {
  const response = await send("GET", `/v1/events${query({ follow: true, after })}`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line) take(JSON.parse(line));
  }
}
