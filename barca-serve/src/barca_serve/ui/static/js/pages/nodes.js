// Every node as a table, with the lineages that no file defines any more.

import { remember } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { shortName } from "../format.js";
import { twinsOf, updates } from "../node/about.js";
import {
  badge,
  countStates,
  empty,
  errorNotice,
  matches,
  nodeLink,
  pager,
  searchBox,
  stateChips,
  table,
  time,
} from "../widgets.js";

const PAGE = 100;

function columnsFor(nodes) {
  const twins = twinsOf(nodes);
  const below = (node) => (twins.has(node) ? node.id : (node.description ?? node.id));
  return [
    ["Node", (node) => [nodeLink(node.id, node.name), h("small", below(node))], "lead"],
    ["Kind", (node) => node.kind],
    ["State", (node) => badge(node.state)],
    ["Why", (node) => node.why, "wide"],
    ["Updates", (node) => node.follows && updates(node)],
    ["Last result", (node) => time(node.last_materialization?.created_at), "right"],
  ];
}

export function nodesPage(root, params) {
  let data = null;

  function change(changes) {
    remember("nodes", Object.assign(params, { offset: 0 }, changes));
    show();
  }

  function show() {
    const offset = Number(params.offset ?? 0);
    const gone = data.inactive.map(({ id }) => ({
      id,
      name: shortName(id),
      state: "inactive",
      why: "no file that loads defines it any more",
    }));
    const all = [...data.nodes, ...gone];
    const nodes = all.filter(
      (node) => matches(node, params.search) && (!params.state || node.state === params.state),
    );
    render(
      root,
      h("header.title", h("h1", "Nodes")),
      h(
        "div.toolbar",
        searchBox("Search nodes", params.search, (search) => change({ search })),
        stateChips(countStates(all), params.state, (state) => change({ state })),
      ),
      h("div.notices", data.errors.map(errorNotice)),
      h(
        "section.card",
        nodes.length
          ? table(columnsFor(data.nodes), nodes.slice(offset, offset + PAGE), (node) => node.id)
          : empty("No node matches"),
      ),
      pager(offset, PAGE, nodes.length, (offset) => change({ offset })),
    );
  }

  return {
    load: () => get("ui/api/nodes"),
    draw(loaded) {
      data = loaded;
      show();
    },
  };
}
