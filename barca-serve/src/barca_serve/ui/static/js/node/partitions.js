// A grid of a node's keys, from which some can be run.

import { nodeActions } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { icon } from "../icons.js";
import { poke } from "../live.js";
import { look } from "../states.js";
import { button, card, empty, notice, pager, searchBox, stateChips } from "../widgets.js";
import { previewer } from "./preview.js";

const MOST_LABELLED = 150; // With more keys than this, each is a small square.
const nameOf = (cell) => JSON.stringify(cell.values);

/** The grid is one stop for the Tab key, and the arrow keys move inside it. */
function moveFocus(event) {
  const cells = [...event.currentTarget.querySelectorAll(".cell")];
  const place = cells.indexOf(event.target);
  const { x, y } = event.target.getBoundingClientRect();
  const inLine = (cell) => {
    const box = cell.getBoundingClientRect();
    return box.y !== y && box.left <= x + 4 && x + 4 < box.right + 4;
  };
  const next = {
    ArrowLeft: () => cells[place - 1],
    ArrowRight: () => cells[place + 1],
    ArrowUp: () => cells.slice(0, place).findLast(inLine),
    ArrowDown: () => cells.slice(place).find(inLine),
  }[event.key]?.();
  if (!next) return;
  event.preventDefault();
  next.focus();
}

export function partitionsTab(params, redraw) {
  const filter = { state: "", search: "", offset: 0 };
  const preview = previewer(redraw);
  const picked = new Map();
  let last = ""; // The cell that was clicked last.

  function change(changes) {
    Object.assign(filter, { offset: 0 }, changes);
    poke();
  }

  function toggle(cell, cells, asRange) {
    const ends = [cells.findIndex((other) => nameOf(other) === last), cells.indexOf(cell)];
    const range =
      asRange && ends[0] >= 0 ? cells.slice(Math.min(...ends), Math.max(...ends) + 1) : [cell];
    last = nameOf(cell);
    if (asRange || !picked.delete(last)) pick(range);
    else redraw();
  }

  function pick(cells) {
    for (const cell of cells) picked.set(nameOf(cell), cell.values);
    redraw();
  }

  function clear() {
    picked.clear();
    redraw();
  }

  function view(node, grid) {
    if (!grid.known)
      return h(
        "section.card",
        empty("Its keys are not known yet", "They come from a node that has to run first."),
      );
    const { cells, dimensions } = grid;
    // A run takes some keys of each dimension, so it covers every combination of them.
    const axes = dimensions.map((_, n) => new Set([...picked.values()].map((values) => values[n])));
    const covered = axes.reduce((product, axis) => product * axis.size, 1);
    const partition = Object.fromEntries(dimensions.map((name, n) => [name, [...axes[n]]]));
    const label = (cell) => cell.values.map((value, n) => `${dimensions[n]}=${value}`).join(", ");
    const current = cells.find((cell) => nameOf(cell) === last);
    const labelled = cells.length <= MOST_LABELLED;

    const square = (cell) => {
      const { label: state, tone, icon: symbol } = look(cell.state);
      const attributes = {
        "data-tone": tone,
        "aria-label": `${label(cell)}: ${state}`,
        "aria-pressed": picked.has(nameOf(cell)),
        class: cell.values.every((value, n) => axes[n].has(value)) && "covered",
        title: `${label(cell)}\n${cell.why || state}`,
        tabindex: cell === (current ?? cells[0]) ? 0 : -1,
        onclick: (event) => toggle(cell, cells, event.shiftKey),
      };
      return h("button.cell", attributes, icon(symbol), labelled && h("span", cell.values.at(-1)));
    };
    const rows = Map.groupBy(cells, (cell) => cell.values.slice(0, -1).join(", "));
    const row = ([name, members]) => [
      dimensions.length > 1 && h("span.muted", name),
      h("div.cells", members.map(square)),
    ];

    return [
      h(
        "div.toolbar",
        searchBox("Search keys", filter.search, (search) => change({ search })),
        stateChips(grid.counts, filter.state, (state) => change({ state })),
        h("span.spacer"),
        picked.size
          ? button("Clear", clear)
          : button("Select all shown", () => pick(cells), { disabled: !cells.length }),
        nodeActions(node, {
          partition,
          suffix: covered ? ` ${plural(covered, "key")}` : " keys",
          disabled: !covered,
        }),
      ),
      card(
        [
          h("h2", dimensions.join(" × ")),
          h("span.muted", "Click to select keys. Shift-click selects a range."),
        ],
        cells.length
          ? h(
              "div.grid",
              { class: dimensions.length > 1 && "rows", onkeydown: moveFocus },
              [...rows].map(row),
            )
          : empty("No key matches"),
      ),
      pager(filter.offset, grid.page, grid.total, (offset) => change({ offset })),
      current &&
        notice(
          look(current.state).tone,
          `${label(current)}: ${look(current.state).label}`,
          current.why && h("p.message", current.why),
        ),
      current?.result && preview(node, current.result),
    ];
  }

  return { load: (node) => get("ui/api/partitions", { id: node.id, ...filter }), view };
}
