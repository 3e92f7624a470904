// A result's value, as a worker described it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, plural, size } from "../format.js";
import { button, card, empty, errorNotice, table, time } from "../widgets.js";

const NUMERIC = /^(u?int|float|double|decimal|halffloat)/i;

function tableOf({ columns, rows, total_rows, total_columns }) {
  const column = ({ name, type }, n) => [
    [name, h("small", type)],
    (row) => row[n] ?? h("span.muted", "null"),
    NUMERIC.test(type) && "right",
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

function body(preview, tryAgain) {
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
    case "none":
      return empty("No result yet");
    default:
      return [errorNotice(preview), h("footer", button("Try again", tryAgain))];
  }
}

/** Returns a view of (node, result). It asks again only when the result is another one. */
export function previewer(redraw) {
  let [asked, preview] = [null, null];

  async function load(id, result, name) {
    const { run_hash, content_hash } = result ?? {};
    const found = await get("ui/api/preview", { id, run_hash, content_hash }).catch((error) => ({
      shape: "unavailable",
      error: error.message,
      remediation: error.remediation,
    }));
    if (asked !== name) return;
    preview = found;
    redraw();
  }

  function tryAgain() {
    asked = null;
    redraw();
  }

  return (node, result) => {
    const name = `${result?.content_hash} ${result?.run_id} ${result?.partition} ${result ? "" : node.updated}`;
    if (name !== asked) {
      [asked, preview] = [name, null];
      load(node.id, result, name);
    }
    const made = preview?.result;
    const about =
      made &&
      [made.partition, preview.type, made.format, size(made.size_bytes)]
        .filter(Boolean)
        .join(" · ");
    return card(
      [h("h2", "Value"), made && h("span.muted", about, " · ", time(made.created_at))],
      body(preview, tryAgain),
    );
  };
}
