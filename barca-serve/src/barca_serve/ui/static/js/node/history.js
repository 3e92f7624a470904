// A node's past: the results that it made, and how long its steps took.

import { link } from "../address.js";
import { h } from "../dom.js";
import { duration, plural, size } from "../format.js";
import { poke } from "../live.js";
import { look } from "../states.js";
import { badge, button, card, empty, hash, runLink, table, time } from "../widgets.js";
import { previewer } from "./preview.js";

const MOST_RESULTS = 10000;

export function resultsTab(params, redraw) {
  const preview = previewer(redraw);
  let chosen = null;

  function choose(result) {
    chosen = result;
    redraw();
    document.querySelector("main").scrollTop = 0;
  }

  function showMore(shown) {
    params.results = Math.min(MOST_RESULTS, shown * 4);
    poke();
  }

  return {
    view(node) {
      const results = node.materializations;
      const standing = (result) =>
        !node.active ? "inactive" : result.current ? "current" : "superseded";
      const columns = [
        ["Made", (result) => time(result.created_at)],
        results.some((result) => result.partition) && ["Key", (result) => result.partition],
        ["Standing", (result) => badge(standing(result))],
        ["Definition", (result) => hash(result.definition_hash)],
        ["Content", (result) => hash(result.content_hash)],
        ["Format", (result) => result.format],
        ["Size", (result) => size(result.size_bytes), "right"],
        ["Run", (result) => runLink(result.run_id)],
        ["Value", (result) => button("Preview", () => choose(result), { class: "small" }), "right"],
      ];
      const more = node.more_materializations && results.length < MOST_RESULTS;
      return [
        h(
          "div.stack.optional",
          chosen && [
            preview(node, chosen),
            h(
              "div.pager",
              button("Close preview", () => choose(null)),
            ),
          ],
        ),
        h(
          "section.card",
          results.length ? table(columns.filter(Boolean), results) : empty("No result yet"),
        ),
        more &&
          h(
            "div.pager",
            button("Show earlier results", () => showMore(results.length)),
          ),
      ];
    },
  };
}

function chart(steps) {
  const times = steps.map((step) => step.elapsed_seconds).sort((a, b) => a - b);
  const bar = (step) =>
    h("a", {
      href: link("run", { id: step.run_id }),
      tabindex: -1, // The table below has the same links.
      title: [step.partition_key, duration(step.elapsed_seconds)].filter(Boolean).join(": "),
      "data-tone": look(step.status).tone,
      style: { height: `${(100 * step.elapsed_seconds) / (times.at(-1) || 1)}%` },
    });
  const summary = `median ${duration(times[times.length >> 1])} · slowest ${duration(times.at(-1))}`;
  return card(
    [h("h2", `Last ${plural(steps.length, "execution")}`), h("span.muted", summary)],
    h("div.chart", { "aria-hidden": true }, steps.toReversed().map(bar)),
  );
}

export const stepsTab = () => ({
  view(node) {
    if (!node.steps.length) return h("section.card", empty("It has not run yet"));
    const executed = node.steps.filter((step) => step.attempts);
    const columns = [
      ["Started", (step) => time(step.created_at)],
      node.partitioned && ["Key", (step) => step.partition_key],
      ["Status", (step) => badge(step.status)],
      ["Why", (step) => step.error ?? step.detail, "wide"],
      ["Took", (step) => step.attempts > 0 && duration(step.elapsed_seconds), "right"],
      ["Run", (step) => runLink(step.run_id)],
    ];
    return [
      executed.length > 0 && chart(executed),
      h("section.card", table(columns.filter(Boolean), node.steps)),
    ];
  },
});
