// The graph, with search, filters, and a panel for the selected node.

import { nodeActions, start } from "../actions.js";
import { go, link, remember } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { count, plural, shortName } from "../format.js";
import { Drawing } from "../graph/drawing.js";
import { icon } from "../icons.js";
import { commonFacts, verdict } from "../node/about.js";
import {
  badge,
  button,
  countStates,
  empty,
  errorNotice,
  facts,
  iconButton,
  matches,
  notice,
  searchBox,
  select,
  stateChips,
} from "../widgets.js";

const MOST_MATCHES = 50;
const NO_SCHEDULE = "-";
const DEPTHS = [["", "Any depth"], ...[1, 2, 3, 5].map((n) => [String(n), plural(n, "step")])];

export function graphPage(root, params) {
  let data = null;
  const open = (id) => go("node", { id });
  const drawing = new Drawing({ onSelect: (node) => change({ node }), onOpen: open });
  const [toolbar, notices, found, panel] = [
    h("div.toolbar"),
    h("div.notices"),
    h("div.found"),
    h("aside.panel"),
  ];
  const zoom = h(
    "div.zoom",
    iconButton("plus", "Zoom in", () => drawing.viewport.zoom(1.4)),
    iconButton("dash", "Zoom out", () => drawing.viewport.zoom(1 / 1.4)),
    iconButton("focus", "Fit to screen", () => drawing.fit()),
  );
  root.classList.add("graph");
  root.append(
    toolbar,
    notices,
    h("div.stage", found, h("div.canvas", drawing.element, zoom), panel),
  );

  function change(changes) {
    remember("graph", Object.assign(params, changes));
    show();
  }

  function pick(node) {
    change({ node: node.id });
    drawing.reveal();
  }

  function close() {
    change({ node: "" });
    drawing.element.focus();
  }

  function isWanted(node) {
    const { search, state, schedule } = params;
    const follows =
      schedule === NO_SCHEDULE
        ? !node.schedules.length
        : !schedule || node.schedules.includes(schedule);
    return follows && (!state || node.state === state) && matches(node, search);
  }

  /** The nodes that pass the filters. The shortest names match a search most closely. */
  function wanted() {
    const nodes = drawing.nodes.filter(isWanted);
    return params.search ? nodes.sort((a, b) => a.name.length - b.name.length) : nodes;
  }

  function pressInSearch(event) {
    if (event.key === "ArrowDown") found.querySelector("button")?.focus();
    if (event.key === "Enter" && wanted().length) {
      pick(wanted()[0]);
      drawing.element.focus();
    }
  }

  function tools() {
    const schedules = [...new Set(data.nodes.flatMap((node) => node.schedules))];
    const options = [
      ["", "Any schedule"],
      ...schedules.map((id) => [id, `Follows ${shortName(id)}`]),
      [NO_SCHEDULE, "Follows none"],
    ];
    const all = () => start("Started: get all assets", { command: "get", targets: [] });
    return [
      searchBox("Search nodes", params.search, (search) => change({ search }), {
        onkeydown: pressInSearch,
      }),
      select("Schedule", params.schedule, options, (schedule) => change({ schedule })),
      stateChips(countStates(data.nodes), params.state, (state) => change({ state })),
      h("span.spacer"),
      data.focus && [
        h(
          "span.muted",
          `Cone of ${shortName(data.focus)}: ${count(data.nodes.length)} of ${count(data.total)}`,
        ),
        select("Depth", params.depth, DEPTHS, (depth) => go("graph", { ...params, depth })),
        h("a.button", { href: link("graph", { node: params.node }) }, "Show all"),
      ],
      button("Get all", all, {
        symbol: "play",
        class: "acts",
        title: "Bring every asset up to date",
        disabled: !data.total,
      }),
    ];
  }

  function matchList() {
    const nodes = wanted();
    const entry = (node) =>
      h(
        "button",
        { onclick: () => pick(node), "aria-current": node.id === params.node, title: node.id },
        h("span", node.name),
        badge(node.state),
      );
    const more = nodes.length > MOST_MATCHES ? `, first ${MOST_MATCHES} listed` : "";
    return [
      h("p.muted", { role: "status" }, `${plural(nodes.length, "node")} found${more}`),
      nodes.slice(0, MOST_MATCHES).map(entry),
    ];
  }

  function details(node) {
    const cone = link("graph", { focus: node.id, node: node.id, depth: params.depth });
    return [
      h("header", h("h2", node.name), iconButton("cross", "Close", close)),
      h("p", badge(node.state)),
      node.description && h("p.description", node.description),
      verdict(node),
      facts([...commonFacts(node), ["Id", h("code", node.id)]]),
      h("div.actions", nodeActions(node)),
      h(
        "div.actions",
        h("a.button", { href: link("node", { id: node.id }) }, "Open details"),
        data.focus !== node.id && h("a.button", { href: cone }, icon("focus"), "Focus on its cone"),
      ),
    ];
  }

  function show() {
    const selected = drawing.nodes.find((node) => node.id === params.node);
    const limit = `Only ${count(data.nodes.length)} of ${count(data.total)} nodes are drawn`;
    render(toolbar, tools());
    render(
      notices,
      data.errors.map(errorNotice),
      data.truncated &&
        notice(
          "warn",
          limit,
          h("p", "Find any node under Nodes, and show it in the graph from its page."),
        ),
      !data.total &&
        empty(
          "No nodes yet",
          "Decorate a function with `@asset`, or run `barca init` for an example.",
        ),
    );
    render(found, (params.search || params.state || params.schedule) && matchList());
    render(panel, selected && details(selected));
    drawing.highlight(params.node, isWanted);
  }

  return {
    load: () => get("ui/api/graph", { focus: params.focus, depth: params.depth }),
    draw(loaded) {
      const first = !data;
      data = loaded;
      const moved = drawing.update(data.nodes, data.edges);
      show();
      if (moved) drawing.fit();
      if (first) drawing.reveal();
    },
  };
}
