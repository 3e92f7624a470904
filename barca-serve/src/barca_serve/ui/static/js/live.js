// Listens to the server's events, and loads the open page again when something has happened.

import { stream } from "./api.js";

// No event tells of an edited data file.
const POLL_MS = 5000;
const LEAST_GAP_MS = 250;

let refresh = null;
let timer = 0;
let turn = 0; // Grows when the user asks for something else, which outdates answers on their way.
let loading = false;
let wanted = false;
let restUntil = 0;

function loadIn(ms) {
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || poke(), ms);
}

/** Load the page now. */
export async function poke() {
  const mine = ++turn;
  const began = performance.now();
  clearTimeout(timer);
  [loading, wanted] = [true, false];
  await refresh(() => mine !== turn);
  if (mine !== turn) return;
  // Rest for longer than that took, so that an open page never keeps the server busy.
  const rest = Math.max(LEAST_GAP_MS, 3 * (performance.now() - began));
  [loading, restUntil] = [false, performance.now() + rest];
  loadIn(wanted ? rest : Math.max(POLL_MS, 5 * rest));
}

// The time that the user took is not the server's, and calls for no rest.
addEventListener("signedin", poke);

/** Load the page soon. A burst of events makes one request. */
export function changed() {
  if (wanted) return;
  wanted = true;
  if (!loading) loadIn(Math.max(30, restUntil - performance.now()));
}

export function keepFresh(load) {
  refresh = load;
  poke();
}

function showConnection(text, tone) {
  const label = document.querySelector("#live");
  label.textContent = text;
  label.dataset.tone = tone;
}

/** A browser allows few connections to one server, so only the visible tabs hold one. */
export function connect(onConnected) {
  let connection = null;
  async function listen(signal) {
    while (!signal.aborted) {
      const onOpen = () => {
        showConnection("Live", "good");
        onConnected().catch(() => {}); // If the server has gone again, this comes round again.
        changed();
      };
      await stream("events", { signal, onOpen, onEvent: changed }).catch(() => {});
      if (signal.aborted) return;
      showConnection("Reconnecting", "warn");
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
  function follow() {
    connection?.abort();
    if (document.hidden) return;
    connection = new AbortController();
    listen(connection.signal);
  }
  document.addEventListener("visibilitychange", () => {
    follow();
    if (!document.hidden) poke();
  });
  follow();
}
