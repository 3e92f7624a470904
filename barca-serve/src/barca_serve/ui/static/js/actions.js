// What users can ask the server to do, and what they are told about it.

import { send } from "./api.js";
import { h } from "./dom.js";
import { capital } from "./format.js";
import { poke } from "./live.js";
import { button, errorNotice, iconButton, notice, runLink } from "./widgets.js";

function toast(content, seconds) {
  const element = h(
    "div.toast",
    content,
    iconButton("cross", "Dismiss", () => element.remove()),
  );
  const all = document.querySelector("#toasts");
  all.append(element);
  if (all.children.length > 3) all.firstChild.remove();
  setTimeout(() => element.remove(), seconds * 1000);
}

const underWay = new Set();

// The second click of a double click must not act again, or hit a button that has just appeared.
addEventListener(
  "click",
  (event) => event.detail > 1 && event.target.closest(".acts") && event.stopPropagation(),
  true,
);

/** Sends a request, unless the same one is under way. Gives its answer, or shows why it failed. */
export async function act(method, path, body) {
  const name = JSON.stringify([method, path, body]);
  if (underWay.has(name)) return null;
  underWay.add(name);
  try {
    return await send(method, path, body);
  } catch (error) {
    toast(errorNotice({ error: error.message, remediation: error.remediation }), 20);
    return null;
  } finally {
    underWay.delete(name);
    poke();
  }
}

export async function start(title, request) {
  const run = await act("POST", "runs", request);
  if (run) toast(notice("busy", title, h("p", runLink(run.run_id, "View run"))), 8);
}

/** Get, run and refresh, as far as they apply to the node. `partition` narrows them to some keys. */
export function nodeActions(node, { partition, suffix = "", disabled = false } = {}) {
  const request = { command: node.command, targets: [node.id], ...(partition && { partition }) };
  const action = (verb, symbol, title, primary, more) =>
    button(
      verb + suffix,
      () => start(`Started: ${verb.toLowerCase()} ${node.name}`, { ...request, ...more }),
      {
        symbol,
        title,
        disabled,
        class: primary ? "acts primary" : "acts",
      },
    );
  const needs = "and whatever stale nodes it needs";
  return [
    // A pinned node is served as it is, so only a refresh does anything to it.
    !node.pinned &&
      action(
        capital(node.command),
        "play",
        node.cached ? `Compute it if it is stale, ${needs}` : `Run it, ${needs}`,
        true,
      ),
    node.cached &&
      action("Refresh", "refresh", "Compute it again, even if it is fresh", node.pinned, {
        refresh: [node.id],
      }),
  ];
}
