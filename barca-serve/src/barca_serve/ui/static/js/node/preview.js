// A result's value, as a worker described it.

import { ApiError, get } from "../api.js";
import { h } from "../dom.js";
import { count, plural, size } from "../format.js";
import { lazy } from "../lazy.js";
import { button, card, empty, errorNotice, table, time } from "../widgets.js";
import { outputsViewer } from "./outputs.js";

const NUMERIC = /^(u?int|float|double|decimal|halffloat)/i;

function tableOf({ columns, rows, total_rows, total_columns }) {
  const column = ({ name, type, index }, n) => [
    [name, h("small", type)],
    (row) => row[n] ?? h("span.muted", "null"),
    index ? "index" : NUMERIC.test(type) && "right",
  ];
  const part = (shown, total, noun) =>
    (shown < total ? `first ${count(shown)} of ` : "") + plural(total, noun);
  const length =
    total_rows == null
      ? `first ${plural(rows.length, "row")}`
      : part(rows.length, total_rows, "row");
  return [
    h("div.data", { tabindex: 0 }, table(columns.map(column), rows)),
    h("footer.muted", `${length}, ${part(columns.length, total_columns, "column")}`),
  ];
}

function body({ data: preview, problem, tryAgain }) {
  if (problem) return [errorNotice(problem), h("footer", button("Try again", tryAgain))];
  switch (preview?.shape) {
    case undefined:
      return empty(
        "Loading…",
        "A worker reads the value, so this waits while all of them are busy.",
      );
    case "table":
      return tableOf(preview);
    case "text":
      return [
        h("pre.value", { tabindex: 0 }, preview.text),
        preview.length > 50 && h("footer.muted", plural(preview.length, "item")),
      ];
    case "too_large":
      return empty(
        "Too large to preview",
        "This format can only be loaded whole. Read it with `barca.get` in Python.",
      );
  }
}

async function getPreview(path, params) {
  const preview = await get(path, params);
  if (preview.shape === "unavailable") throw new ApiError(preview);
  return preview;
}

/** Returns a view of (node, result): its value, and its outputs if it has any. */
export function previewer(redraw) {
  const [value, outputs] = [lazy(redraw, getPreview), outputsViewer(redraw)];
  return (node, result) => {
    if (!result) return card(h("h2", "Value"), empty("No result yet"));
    const { run_hash, content_hash, run_id, partition, format, size_bytes } = result;
    const which = { id: node.id, run_hash, content_hash, run_id };
    const answer = value("ui/api/preview", which);
    const about = [partition, answer.data?.type, format, size(size_bytes)].filter(Boolean);
    return h(
      "div.stack",
      card(
        [h("h2", "Value"), h("span.muted", about.join(" · "), " · ", time(result.created_at))],
        body(answer),
      ),
      outputs(which),
    );
  };
}
