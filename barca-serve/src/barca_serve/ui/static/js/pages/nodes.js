// Every node as a table, with the lineages that no file defines any more.

import { remember } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { shortName } from "../format.js";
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
  updates,
} from "../widgets.js";

const PAGE = 100;
const SETTLED = ["cached", "always_runs", "running"];
const COLUMNS = [
  [
    "Node",
    (node) => [nodeLink(node.id, node.name), h("small", node.description ?? node.id)],
    "lead",
  ],
  ["Kind", (node) => node.kind],
  ["State", (node) => badge(node.state)],
  ["Why", (node) => node.failure?.error ?? (!SETTLED.includes(node.state) && node.why), "wide"],
  ["Updates", (node) => node.schedules && updates(node)],
  ["Last result", (node) => time(node.updated), "right"],
];

export function nodesPage(root, params) {
  let data = null;
  let offset = 0;

  function change(changes) {
    remember("nodes", Object.assign(params, changes));
    move(0);
  }

  function move(to) {
    offset = to;
    show();
  }

  function show() {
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
          ? table(COLUMNS, nodes.slice(offset, offset + PAGE), (node) => node.id)
          : empty("No node matches"),
      ),
      pager(offset, PAGE, nodes.length, move),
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
