// The results that a node has made: to look at, to compare, and to roll back to.

import { h } from "../dom.js";
import { size } from "../format.js";
import { badge, button, empty, hash, runLink, table, time } from "../widgets.js";
import { comparer, resultName, standing } from "./comparison.js";
import { pinButton } from "./control.js";
import { notePlotter } from "./notes.js";
import { previewer } from "./preview.js";

const MOST_RESULTS = 10000;
const COMPARED_AT_FIRST = 3;

export function resultsTab({ kept, change, redraw }) {
  const [preview, compare, notes] = [previewer(redraw), comparer(redraw), notePlotter(redraw)];

  function show(result) {
    kept.result = result;
    redraw();
    document.querySelector("main").scrollTop = 0;
  }

  /** Until the user ticks some, the latest. Those of different keys have little to say. */
  function compared({ materializations: results, partitioned }) {
    if (kept.ticked) return results.filter((result) => kept.ticked.has(resultName(result)));
    return partitioned ? [] : results.slice(0, COMPARED_AT_FIRST);
  }

  function tickBox(result, chosen) {
    function onchange({ target }) {
      kept.ticked = new Set(chosen.map(resultName));
      kept.ticked[target.checked ? "add" : "delete"](resultName(result));
      redraw();
    }
    const checked = chosen.includes(result);
    const attributes = { type: "checkbox", "aria-label": "Compare", checked, onchange };
    return h("label.row.tick", h("input", attributes), time(result.created_at));
  }

  function view(node) {
    const [results, chosen] = [node.materializations, compared(node)];
    const actions = (result) => [
      button("Preview", () => show(result), { class: "small" }),
      node.pinnable && !result.pinned && pinButton(node, result),
    ];
    const columns = [
      ["Made", (result) => tickBox(result, chosen), "lead"],
      results.some((result) => result.partition) && ["Key", (result) => result.partition],
      ["Standing", (result) => badge(node.active ? standing(result) : "inactive")],
      ["Definition", (result) => hash(result.definition_hash)],
      ["Content", (result) => hash(result.content_hash)],
      ["Size", (result) => `${size(result.size_bytes)} ${result.format}`, "right"],
      ["Run", (result) => runLink(result.run_id)],
      ["Actions", actions],
    ];
    const more = node.more_materializations && results.length < MOST_RESULTS;
    const showMore = () => change({ results: Math.min(MOST_RESULTS, results.length * 4) });
    return [
      h(
        "div.stack.optional",
        kept.result && [
          preview(node, kept.result),
          h(
            "div.pager",
            button("Close preview", () => show(null)),
          ),
        ],
      ),
      h("div.stack.optional", chosen.length > 1 && compare(node, chosen)),
      h("div.stack.optional", notes(node)),
      h(
        "section.card",
        results.length
          ? table(columns.filter(Boolean), results, resultName)
          : empty("No result yet"),
      ),
      more && h("div.pager", button("Show earlier results", showMore)),
    ];
  }

  return { view };
}
