// The graph, with search, filters, and a panel for the selected node.

import { computeButton, start } from "../actions.js";
import { go, link, remember } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { count, plural, shortName } from "../format.js";
import { Drawing } from "../graph/drawing.js";
import { nodeList, panelOf } from "../graph/panel.js";
import { poke } from "../live.js";
import {
  button,
  countStates,
  empty,
  errorNotice,
  iconButton,
  matches,
  notice,
  searchBox,
  select,
  stateChips,
} from "../widgets.js";

const NO_SCHEDULE = "-";
const EVERY_GROUP = "*";
const MOST_BLOCKERS = 3;
const DEPTHS = [["", "Any depth"], ...[1, 2, 3, 5].map((n) => [String(n), plural(n, "step")])];

const nodesIn = (box) => box.members ?? [box];

/** A notice for each node that others wait for, and that only a request computes. */
function blockers(nodes) {
  const waiting = nodes.filter((node) => node.blocked_by?.remedy);
  const byBlocker = [...Map.groupBy(waiting, (node) => node.blocked_by.id).values()];
  return byBlocker.slice(0, MOST_BLOCKERS).map(({ 0: { blocked_by: blocker }, length }) => {
    const title = `${blocker.name} has no result, which blocks ${plural(length, "node")}`;
    return notice("warn", title, computeButton(blocker));
  });
}

export function graphPage(root, params, kept) {
  let [data, nodes] = [null, []]; // `nodes` has those in folded groups too.
  let isToBeRevealed = !kept.viewport;
  const drawing = new Drawing(kept, {
    onSelect: (node) => change({ node }),
    onOpen: (id) => (id in data.groups ? toggle(id) : go("node", { id })),
    onToggle: toggle,
  });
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

  const unfolded = () => Object.keys(data.groups).filter((id) => data.groups[id].unfolded);

  function unfoldOnly(groups, node) {
    remember("graph", Object.assign(params, { unfolded: [...new Set(groups)].join("\n"), node }));
    isToBeRevealed = true;
    poke();
  }

  function toggle(group) {
    const others = unfolded().filter((id) => id !== group);
    if (data.groups[group].unfolded) unfoldOnly(others, group);
    else unfoldOnly([...others, group], "");
  }

  function pick(node) {
    if (!data.nodes.includes(node)) return unfoldOnly([...unfolded(), ...node.groups], node.id);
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
        ? !node.follows.length
        : !schedule || node.follows.includes(schedule);
    return follows && (!state || node.state === state) && matches(node, search);
  }

  /** The nodes that pass the filters, the closest match to the search first. */
  function wanted() {
    const text = params.search?.trim();
    const distance = ({ id, name }) => {
      if (id === text || name === text) return 0;
      return name.toLowerCase().includes(text.toLowerCase()) ? name.length : Number.MAX_VALUE;
    };
    const passed = nodes.filter(isWanted);
    return text ? passed.sort((a, b) => distance(a) - distance(b)) : passed;
  }

  function pressInSearch(event) {
    if (event.key === "ArrowDown") found.querySelector("button")?.focus();
    if (event.key === "Enter" && wanted().length) {
      pick(wanted()[0]);
      drawing.element.focus();
    }
  }

  function foldButton() {
    const attributes = { "data-key": "fold" };
    if (data.nodes.some((box) => box.members))
      return button("Unfold all", () => unfoldOnly([EVERY_GROUP], params.node), attributes);
    return unfolded().length > 0 && button("Fold all", () => unfoldOnly([], ""), attributes);
  }

  function tools() {
    const schedules = [...new Set(nodes.flatMap((node) => node.follows))];
    const options = [
      ["", "Any schedule"],
      ...schedules.map((id) => [id, `Follows ${shortName(id)}`]),
      [NO_SCHEDULE, "Follows none"],
    ];
    const all = () => start("get all assets", { command: "get", skip_blocked: true });
    return [
      searchBox("Search nodes", params.search, (search) => change({ search }), {
        onkeydown: pressInSearch,
      }),
      select("Schedule", params.schedule, options, (schedule) => change({ schedule })),
      stateChips(countStates(nodes), params.state, (state) => change({ state })),
      h("span.spacer"),
      data.focus && [
        h(
          "span.muted",
          `Cone of ${shortName(data.focus)}: ${count(data.shown)} of ${count(data.total)}`,
        ),
        select("Depth", params.depth, DEPTHS, (depth) => go("graph", { ...params, depth })),
        h("a.button", { href: link("graph", { node: params.node }) }, "Show all"),
      ],
      foldButton(),
      button("Get all", all, {
        symbol: "play",
        class: "acts",
        title: "Bring every asset up to date that can be",
        disabled: !data.total,
      }),
    ];
  }

  function matchList() {
    const passed = wanted();
    return [
      h("p.muted", { role: "status" }, `${plural(passed.length, "node")} found`),
      nodeList(passed, params.node, pick),
    ];
  }

  function show() {
    const selected = data.nodes.find((node) => node.id === params.node);
    const limit = `Only ${count(data.shown)} of ${count(data.total)} nodes are drawn`;
    render(toolbar, tools());
    render(
      notices,
      data.errors.map(errorNotice),
      blockers(nodes),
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
    const { groups, focus } = data;
    const page = { groups, focus, depth: params.depth, close, toggle, pick };
    render(panel, selected && panelOf(selected, page));
    drawing.highlight(params.node, (box) => nodesIn(box).some(isWanted));
  }

  return {
    load() {
      const { focus, depth, unfolded } = params;
      return get("ui/api/graph", { focus, depth, unfolded });
    },
    draw(loaded) {
      [data, nodes] = [loaded, loaded.nodes.flatMap(nodesIn)];
      drawing.update(data);
      show();
      if (isToBeRevealed) drawing.reveal();
      isToBeRevealed = false;
    },
  };
}
