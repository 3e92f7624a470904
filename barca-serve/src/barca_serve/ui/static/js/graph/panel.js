// The panel beside the graph, for the selected node or folded group.

import { nodeActions } from "../actions.js";
import { link } from "../address.js";
import { h } from "../dom.js";
import { shortName } from "../format.js";
import { icon } from "../icons.js";
import { commonFacts, twinsOf, verdict } from "../node/about.js";
import { badge, button, facts, iconButton, nodeLink } from "../widgets.js";

const MOST_LISTED = 50;

/** A button for each of the first nodes. */
export function nodeList(nodes, chosen, onPick) {
  const twins = twinsOf(nodes);
  const entry = (node) =>
    h(
      "button",
      { onclick: () => onPick(node), "aria-current": node.id === chosen, title: node.id },
      h("span", node.name, twins.has(node) && h("small", node.file)),
      badge(node.state),
    );
  return h(
    "div.picks",
    nodes.slice(0, MOST_LISTED).map(entry),
    nodes.length > MOST_LISTED && h("p.muted", `The first ${MOST_LISTED} are listed.`),
  );
}

function ofGroup(group, { toggle, pick }) {
  const unfold = () => toggle(group.id);
  return [
    h("div.actions", button("Unfold", unfold, { symbol: "plus", class: "primary" })),
    facts([["Output", nodeLink(group.output, shortName(group.output))]]),
    nodeList(group.members, "", pick),
  ];
}

function ofNode(node, { focus, depth }) {
  const cone = link("graph", { focus: node.id, node: node.id, depth });
  return [
    verdict(node),
    facts([...commonFacts(node), ["Id", h("code", node.id)]]),
    h("div.actions", nodeActions(node)),
    h(
      "div.actions",
      h("a.button", { href: link("node", { id: node.id }) }, "Open details"),
      focus !== node.id && h("a.button", { href: cone }, icon("focus"), "Focus on its cone"),
    ),
  ];
}

/** `page` has the graph's `groups`, `focus` and `depth`, and `close`, `toggle` and `pick`. */
export function panelOf(node, page) {
  const group = node.groups?.at(-1);
  const fold = () => page.toggle(group);
  return [
    h(
      "header",
      h("div.row", h("h2", node.name), badge(node.state)),
      iconButton("cross", "Close", page.close),
    ),
    node.description && h("p.description", node.description),
    node.members ? ofGroup(node, page) : ofNode(node, page),
    group && h("p", button(`Fold ${page.groups[group].name}`, fold, { symbol: "dash" })),
  ];
}
