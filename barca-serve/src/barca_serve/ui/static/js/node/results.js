// The results that a node has made.

import { h } from "../dom.js";
import { size } from "../format.js";
import { poke } from "../live.js";
import { badge, button, empty, hash, runLink, table, time } from "../widgets.js";
import { previewer } from "./preview.js";

const MOST_RESULTS = 10000;

export function resultsTab({ params, kept, redraw }) {
  const preview = previewer(redraw);

  function choose(result) {
    kept.result = result;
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
        ["Made", (result) => time(result.created_at), "lead"],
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
          kept.result && [
            preview(node, kept.result),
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
