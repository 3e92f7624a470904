// Requests to the server, whose root is the folder above this page.

import { query } from "./address.js";
import { h } from "./dom.js";

const ROOT = new URL("../", location.href);
const TOKEN = `barca token ${ROOT.pathname}`;
let signingIn = null;

/** It has the fields of the server's envelope: `error`, `remediation`, and perhaps a place. */
export class ApiError extends Error {
  constructor(envelope) {
    super(envelope.error);
    Object.assign(this, envelope);
  }
}

/** Resolves once the user has given a token. All waiting requests share one dialog. */
function signIn() {
  signingIn ??= new Promise((resolve) => {
    const input = h("input", { type: "password", required: true, pattern: "[ -~]+" });
    const onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(TOKEN, input.value.trim());
      dialog.remove();
      signingIn = null;
      resolve();
      dispatchEvent(new Event("signedin"));
    };
    const refused = sessionStorage.getItem(TOKEN) !== null;
    const dialog = h(
      "dialog",
      { "aria-label": "Sign in", onclose: () => dialog.isConnected && dialog.showModal() },
      h(
        "form",
        { onsubmit },
        h("h2", "Sign in"),
        h("p", refused ? "The server refused that token." : "This server needs its access token."),
        h("label", "Token", input),
        h("footer", h("button.primary", "Sign in")),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
  return signingIn;
}

async function request(method, path, { body, signal } = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = {
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(body && { "Content-Type": "application/json" }),
  };
  const options = { method, headers, signal, body: body && JSON.stringify(body) };
  const response = await fetch(new URL(path, ROOT), options).catch(() => {
    throw new ApiError({
      error: "The server does not answer",
      remediation: "Check that `barca serve` is running.",
    });
  });
  if (response.status === 401) {
    if (token === sessionStorage.getItem(TOKEN)) await signIn();
    return request(method, path, { body, signal });
  }
  if (response.ok) return response;
  const envelope = await response.json().catch(() => ({}));
  throw new ApiError({ error: `The server answered ${response.status}`, ...envelope });
}

export const get = async (path, params) => (await request("GET", path + query(params))).json();
export const getBlob = async (path, params) => (await request("GET", path + query(params))).blob();
export const send = async (method, path, body) => (await request(method, path, { body })).json();

/** Reads server-sent events until the stream ends. `EventSource` could not send the token. */
export async function stream(path, { signal, onOpen, onEvent }) {
  const response = await request("GET", path, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  onOpen?.();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) onEvent(JSON.parse(line.slice(5)));
  }
}
