// One node: its state and why, and a tab each for its value, keys, code and history.

import { nodeActions } from "../actions.js";
import { link, remember } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { icon } from "../icons.js";
import { poke } from "../live.js";
import { verdict } from "../node/about.js";
import { acceptButton } from "../node/control.js";
import { definitionsTab } from "../node/definitions.js";
import { overviewTab } from "../node/overview.js";
import { parametersButton } from "../node/parameters.js";
import { partitionsTab } from "../node/partitions.js";
import { resultsTab } from "../node/results.js";
import { timingsTab } from "../node/timings.js";
import { badge, nodeLink, notice } from "../widgets.js";

// A tab is a function of the page's { params, kept, change, redraw }. It returns { load?, view }.
const TABS = {
  overview: ["Overview", overviewTab],
  partitions: ["Partitions", partitionsTab],
  definitions: ["Definitions", definitionsTab],
  results: ["Results", resultsTab],
  timings: ["Timings", timingsTab],
};

const MOVES = {
  moved_from: "It seems to have moved from ",
  moved_to: "It seems to have moved to ",
};

/** A link to the lineage that it had before a move, or has since. */
function trail(node, { id, relation }) {
  const mayAccept = relation === "moved_from" && node.cached && !node.last_materialization;
  return notice("plain", [MOVES[relation], nodeLink(id, id)], mayAccept && acceptButton(node, id));
}

/** Whether it is out of date, and other code made a result that it has. */
function wasEdited({ cache, pinned, materializations, definitions: [live] }) {
  const isOld = (result) => result.current && result.definition_hash !== live.definition_hash;
  return cache.causes?.length > 0 && !pinned && materializations.some(isOld);
}

export function nodePage(root, params, kept) {
  let [node, extra, shown] = [null, null, ""];
  const tabs = Object.fromEntries(
    Object.entries(TABS).map(([name, [, make]]) => [
      name,
      make({ params, kept, change, redraw: show }),
    ]),
  );
  const namesOf = (node) =>
    Object.keys(TABS).filter((name) => name !== "partitions" || (node.active && node.partitioned));

  function change(changes) {
    remember("node", Object.assign(params, changes));
    poke();
  }

  function tabLink(name) {
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      change({ tab: name });
    };
    const href = link("node", { id: node.id, tab: name });
    return h("a", { href, onclick, "aria-current": name === shown ? "page" : null }, TABS[name][0]);
  }

  function show() {
    const inGraph = link("graph", { focus: node.id, node: node.id });
    render(
      root,
      h(
        "header.title",
        h("h1", node.name),
        badge(node.state),
        h("span.spacer"),
        node.active && [
          h("a.button", { href: inGraph }, icon("focus"), "Show in graph"),
          wasEdited(node) && acceptButton(node),
          node.has_parameters && parametersButton(node, () => change({ tab: "results" })),
          nodeActions(node),
        ],
      ),
      h("p.description", node.description),
      verdict(node),
      h(
        "div.notices",
        node.related.map((other) => trail(node, other)),
      ),
      h("nav.tabs", { "aria-label": "Sections" }, namesOf(node).map(tabLink)),
      h("div.stack", { "data-key": shown }, tabs[shown].view(node, extra)),
    );
  }

  return {
    // No event tells of the keys that another process is running.
    isBusy: () => node?.state === "running",
    async load() {
      const found = await get("ui/api/node", { id: params.id, results: params.results });
      const name = namesOf(found).includes(params.tab) ? params.tab : "overview";
      return [found, await tabs[name].load?.(found), name];
    },
    draw(loaded) {
      [node, extra, shown] = loaded;
      show();
    },
  };
}
