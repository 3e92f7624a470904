// What the graph's side panel and the node's page both say of a node.

import { h } from "../dom.js";
import { capital, count, plural } from "../format.js";
import { look } from "../states.js";
import { notice, runLink, time, updates } from "../widgets.js";

/** Its state, and why. */
export function verdict(node) {
  const { failure } = node;
  if (node.state === "running") return notice("busy", "It is running now");
  if (failure) {
    const where = failure.failed_steps > 1 ? ` for ${plural(failure.failed_steps, "key")}` : "";
    return notice(
      "bad",
      `Its last attempt failed${where}`,
      h("p.message", failure.partition && `${failure.partition}: `, failure.error),
      h("p", runLink(failure.run_id, "View the run"), " · ", time(failure.created_at)),
    );
  }
  const pinned = node.pinned && ["stale", "partial"].includes(node.state);
  // A reason about one key starts with the dimension's name, which keeps its case.
  const why = /^\S+=/.test(node.why) ? node.why : capital(node.why);
  return notice(
    look(node.state).tone,
    why,
    pinned && h("p", "It is served as it is until you refresh it."),
  );
}

export function commonFacts(node) {
  const keys = node.partitions;
  return [
    ["Kind", node.kind],
    ["Updates", updates(node)],
    [
      "Keys",
      keys &&
        (node.cached ? `${count(keys.cached)} of ${count(keys.total)} fresh` : count(keys.total)),
    ],
    ["Last result", time(node.updated)],
  ];
}
