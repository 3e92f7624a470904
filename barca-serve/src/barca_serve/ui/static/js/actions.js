// What users can ask the server to do, and what they are told about it.

import { send } from "./api.js";
import { capital } from "./format.js";
import { poke } from "./live.js";
import { follow, toast } from "./toasts.js";
import { button, errorNotice } from "./widgets.js";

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
    toast(errorNotice(error), 20);
    return null;
  } finally {
    underWay.delete(name);
    poke();
  }
}

/** Starts a run, and later says how it ended. */
export async function start(title, request, path = "runs") {
  const run = await act("POST", path, request);
  if (run) follow(run.run_id, title);
  return run;
}

/** For a node that is computed only on request, and has no result. */
export function computeButton({ id, name }) {
  const compute = () => start(`compute ${name}`, undefined, `get/${encodeURIComponent(id)}`);
  return button(`Compute ${name}`, compute, { symbol: "play", class: "acts small" });
}

/** Get, run and refresh, as far as they apply to the node. `partition` narrows them to some keys. */
export function nodeActions(node, { partition, suffix = "" } = {}) {
  if (node.state === "broken" || (node.pinned && !node.partitioned)) return null;
  const request = { command: node.command, targets: [node.id], ...(partition && { partition }) };
  const action = (verb, symbol, title, primary, more) =>
    button(
      verb + suffix,
      () =>
        start(`${verb.toLowerCase()}${suffix && `${suffix} of`} ${node.name}`, {
          ...request,
          ...more,
        }),
      {
        symbol,
        title,
        class: primary ? "acts primary" : "acts",
      },
    );
  const needs = "and whatever stale nodes it needs";
  return [
    // Such a node is served as it is, so only a refresh does anything to it.
    !node.on_request &&
      action(
        capital(node.command),
        "play",
        node.cached ? `Compute it if it is stale, ${needs}` : `Run it, ${needs}`,
        true,
      ),
    node.cached &&
      action("Refresh", "refresh", "Compute it again, even if it is fresh", node.on_request, {
        refresh: [node.id],
      }),
  ];
}
