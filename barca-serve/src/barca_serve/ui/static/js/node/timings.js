// How long a node took in each of its latest runs, and why it ran.

import { link } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration, plural } from "../format.js";
import { poke } from "../live.js";
import { look } from "../states.js";
import { badge, button, card, empty, runLink, table, time } from "../widgets.js";

const MOST_STEPS = 1_000_000;

function chart(runs) {
  const times = runs.map((run) => run.total_seconds).sort((a, b) => a - b);
  const bar = (run) =>
    h("a", {
      href: link("run", { id: run.run_id }),
      tabindex: -1, // The table below has the same links.
      title: duration(run.total_seconds),
      "data-tone": look(run.status).tone,
      style: { height: `${(100 * run.total_seconds) / (times.at(-1) || 1)}%` },
    });
  const summary = `median ${duration(times[times.length >> 1])} · slowest ${duration(times.at(-1))}`;
  return card(
    [
      h("h2", `Last ${plural(runs.length, "run")}`),
      h("span.muted", `${summary} · without imports`),
    ],
    h("div.chart", { "aria-hidden": true }, runs.toReversed().map(bar)),
  );
}

const tally = ({ counts }) =>
  Object.entries(counts)
    .map(([status, number]) => `${count(number)} ${status}`)
    .join(", ");

export function timingsTab() {
  let steps = 16_000;

  function readMore() {
    steps = Math.min(MOST_STEPS, steps * 8);
    poke();
  }

  function view(node, { runs, truncated }) {
    if (!runs.length) return h("section.card", empty("It has not run yet"));
    const executed = runs.filter((run) => run.total_seconds != null);
    const columns = [
      ["Started", (run) => time(run.started), "lead"],
      ["Status", (run) => badge(run.status)],
      node.partitioned && ["Keys", tally],
      [
        "Why",
        (run) => [run.partition_key && `${run.partition_key}: `, run.error ?? run.detail],
        "wide",
      ],
      node.partitioned && ["Slowest key", (run) => duration(run.slowest_seconds), "right"],
      ["Took", (run) => duration(run.total_seconds), "right"],
      ["Imports", (run) => run.import_seconds > 0 && duration(run.import_seconds), "right"],
      ["Run", (run) => runLink(run.run_id)],
    ];
    return [
      executed.length > 0 && chart(executed),
      h("section.card", table(columns.filter(Boolean), runs)),
      truncated &&
        h(
          "div.pager",
          h("span.muted", `Only its last ${count(steps)} steps are counted.`),
          steps < MOST_STEPS && button("Count earlier steps", readMore),
        ),
    ];
  }

  return { load: (node) => get("ui/api/timings", { id: node.id, steps }), view };
}
