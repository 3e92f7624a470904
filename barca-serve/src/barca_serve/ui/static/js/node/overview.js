// The first tab of a node: its value, its neighbours, and what it read.

import { h } from "../dom.js";
import { count, duration, textOf } from "../format.js";
import { card, empty, facts } from "../widgets.js";
import { commonFacts, nodeLinks } from "./about.js";
import { previewer } from "./preview.js";

const MOST_LINKS = 20;

function links(ids) {
  if (!ids.length) return null;
  const more = ids.length - MOST_LINKS;
  return [nodeLinks(ids.slice(0, MOST_LINKS)), more > 0 && ` and ${count(more)} more`];
}

function tags(given) {
  if (given == null) return null;
  const all =
    given.constructor === Object
      ? Object.entries(given).map(([name, value]) => `${name}: ${textOf(value)}`)
      : [given].flat().map(textOf);
  return all.map((tag) => h("span.tag", tag));
}

function about(node) {
  const [newest] = node.definitions;
  const place = newest && h("code", `${newest.location.replace(/:[^:]*$/, "")}:${newest.line}`);
  return facts([
    ...(node.active
      ? [...commonFacts(node), ["Inputs", links(node.inputs)], ["Used by", links(node.consumers)]]
      : []),
    ["Last took", duration(node.last_took)],
    ["Limits", node.limits?.join(", ")],
    ["Tags", tags(node.tags)],
    [node.active ? "Defined in" : "Was in", place],
  ]);
}

function reads(node) {
  if (!node.reads.length)
    return empty(
      "Nothing recorded",
      "Files, variables and packages that an asset reads show here.",
    );
  const entry = ({ kind, name, version, tables }) => [
    kind,
    [h("code", version || name), tables?.length > 0 && h("small", ` ${tables.join(", ")}`)],
  ];
  return h("div.reads", facts(node.reads.map(entry)));
}

export function overviewTab({ redraw }) {
  const preview = previewer(redraw);
  return {
    view: (node) =>
      h(
        "div.columns",
        preview(node, node.last_materialization),
        h(
          "div.stack",
          card(h("h2", "About"), about(node)),
          card(h("h2", "Reads and writes"), reads(node)),
        ),
      ),
  };
}
