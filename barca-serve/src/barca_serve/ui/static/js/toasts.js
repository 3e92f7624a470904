// Short-lived messages: that a run has started, how it ended, and why a request was refused.

import { get } from "./api.js";
import { h } from "./dom.js";
import { isGoing, outcome } from "./run/names.js";
import { look } from "./states.js";
import { iconButton, notice, prose, runLink } from "./widgets.js";

const MOST_TOASTS = 3;
const followed = new Map(); // By the id of a run that this tab has started: its title and its toast.

/** With no `seconds`, it stays until it is dismissed. */
export function toast(content, seconds) {
  const dismiss = () => element.remove();
  const onclick = (event) => event.target.closest("a") && dismiss();
  const element = h("div.toast", { onclick }, content, iconButton("cross", "Dismiss", dismiss));
  const all = document.querySelector("#toasts");
  all.append(element);
  if (all.children.length > MOST_TOASTS) all.firstChild.remove();
  if (seconds) setTimeout(dismiss, seconds * 1000);
  return element;
}

export function follow(runId, title) {
  const started = notice("busy", `Started: ${title}`, h("p", runLink(runId, "View run")));
  followed.set(runId, { title, element: toast(started, 8) });
}

/** Asks, since an event may have been missed while the tab was hidden or the server away. */
export function announceEndings() {
  for (const id of followed.keys()) get("ui/api/run", { run: id }).then(announce, () => {});
}

function announce(run) {
  const started = followed.get(run.run_id);
  if (!started || isGoing(run)) return;
  followed.delete(run.run_id);
  started.element.remove();
  const { label, tone } = look(run.state);
  const way = runLink(run.run_id, run.status === "failed" ? "View the traceback" : "View run");
  toast(
    notice(tone, `${label}: ${started.title}`, h("p.brief", prose(outcome(run))), h("p", way)),
    tone === "bad" ? null : 10,
  );
}
