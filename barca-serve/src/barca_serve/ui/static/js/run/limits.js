// Who holds each limit, and who waits for it.

import { h } from "../dom.js";
import { count, shortName } from "../format.js";
import { commas, notice, runLink, table, time } from "../widgets.js";

const holders = (limit) =>
  commas(
    limit.holders.map(({ run_id, node_id, places }) => [
      runLink(run_id, shortName(node_id)),
      places > 1 && ` × ${count(places)}`,
    ]),
  );

const waiters = (limit) =>
  commas(
    limit.waiting.map(({ run_id, node_id, since }) => [
      runLink(run_id, shortName(node_id)),
      h("span.muted", " (began ", time(since), ")"),
    ]),
  );

function use({ holders, places }) {
  const taken = holders.reduce((sum, holder) => sum + holder.places, 0);
  return h("span.row", h("progress", { value: taken, max: places }), `${taken} of ${places}`);
}

const COLUMNS = [
  ["Limit", (limit) => h("b", limit.name), "lead"],
  ["In use", use],
  ["Held by", holders, "wraps"],
  ["Waiting, in turn", waiters, "wraps"],
];

export const limitsCard = (limits) =>
  limits.length > 0 &&
  h(
    "section.card.limits",
    table(COLUMNS, limits, (limit) => limit.name),
  );

/** A notice for each limit that this run waits for. */
export function waits(limits, runId) {
  return limits.map((limit) => {
    const own = limit.waiting.filter((waiter) => waiter.run_id === runId);
    const names = own.map((waiter) => shortName(waiter.node_id)).join(", ");
    const held = limit.holders.length > 0 && h("p", "It is held by ", holders(limit), ".");
    return names && notice("busy", `Waiting for the limit ${limit.name}: ${names}`, held);
  });
}
