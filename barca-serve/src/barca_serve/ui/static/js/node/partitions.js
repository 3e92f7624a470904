// A node's keys, from which some, a range or the failed ones can be run.

import { nodeActions, start } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { capital, plural } from "../format.js";
import { look } from "../states.js";
import { button, card, empty, notice, pager, runLink, searchBox, stateChips } from "../widgets.js";
import { calendarView } from "./calendar.js";
import { cellGrid, labelOf, nameOf } from "./cells.js";
import { previewer } from "./preview.js";

/** Exactly these keys, each of which is its values: one selection for each row of the grid. */
function selectionOf(keys, dimensions) {
  const rows = Map.groupBy(keys, (values) => JSON.stringify(values.slice(0, -1)));
  const selection = (row) =>
    Object.fromEntries(dimensions.map((name, n) => [name, [...new Set(row.map((key) => key[n]))]]));
  return [...rows.values()].map(selection);
}

function aboutKey(cell, dimensions) {
  const { label, tone } = look(cell.state);
  const way = cell.state === "failed" ? "View the traceback" : "View run";
  return notice(
    tone,
    `${labelOf(cell, dimensions)}: ${label}`,
    cell.why && cell.state !== "running" && h("p.message", cell.why),
    cell.run_id && h("p", runLink(cell.run_id, way)),
  );
}

export function partitionsTab({ params, kept, change, redraw }) {
  const picked = (kept.picked ??= new Map()); // The values of the selected keys, by their names.
  const preview = previewer(redraw);
  const filter = (changes) => change({ offset: 0, ...changes });
  const calendar = calendarView({ params, change: filter });

  function toggle(cell, cells, asRange) {
    const ends = [cells.findIndex((other) => nameOf(other) === kept.clicked), cells.indexOf(cell)];
    const range =
      asRange && ends[0] >= 0 ? cells.slice(Math.min(...ends), Math.max(...ends) + 1) : [cell];
    kept.clicked = nameOf(cell);
    if (asRange || !picked.delete(kept.clicked)) pick(range);
    else redraw();
  }

  function pick(cells) {
    for (const cell of cells) picked.set(nameOf(cell), cell.values);
    redraw();
  }

  function clear() {
    picked.clear();
    filter({ from: "", to: "" });
  }

  /** For the selected keys if there are any, else for the range. */
  function actions(node, { cells, counts, dimensions, calendar, period }) {
    const range = period && calendar ? { [calendar.dimension]: period } : undefined;
    const inRange = range ? Object.values(counts).reduce((sum, number) => sum + number, 0) : 0;
    const chosen = picked.size || inRange;
    const partition = picked.size ? selectionOf([...picked.values()], dimensions) : range;
    const failed = plural(counts.failed ?? 0, "failed key");
    const request = { command: node.command, targets: [node.id], partition: range, failed: true };
    return [
      (picked.size > 0 || range) && button("Clear", clear),
      !picked.size && button("Select all shown", () => pick(cells), { disabled: !cells.length }),
      counts.failed > 0 &&
        !picked.size &&
        button(
          `${capital(node.command)} ${failed}`,
          () => start(`${node.command} ${failed} of ${node.name}`, request),
          { symbol: "play", class: "acts" },
        ),
      chosen > 0 && nodeActions(node, { partition, suffix: ` ${plural(chosen, "key")}` }),
    ];
  }

  function view(node, grid) {
    if (!grid.known)
      return h(
        "section.card",
        empty("Its keys are not known yet", "They come from a node that has to run first."),
      );
    const { cells, dimensions } = grid;
    const current =
      cells.length === 1 ? cells[0] : cells.find((cell) => nameOf(cell) === kept.clicked);
    const onToggle = (cell, asRange) => toggle(cell, cells, asRange);
    return [
      h(
        "div.toolbar.sticky",
        searchBox("Search keys", params.search, (search) => filter({ search })),
        stateChips(grid.counts, params.state, (state) => filter({ state })),
        h("span.spacer"),
        actions(node, grid),
      ),
      grid.calendar && calendar(grid.calendar),
      card(
        [
          h("h2", dimensions.join(" × ")),
          h("span.muted", "Click to select keys. Shift-click selects a range."),
        ],
        cells.length ? cellGrid(grid, picked, current, onToggle) : empty("No key matches"),
      ),
      pager(Number(params.offset ?? 0), grid.page, grid.total, (offset) => change({ offset })),
      current && h("div.about-key", aboutKey(current, dimensions)),
      current?.result && preview(node, current.result),
    ];
  }

  async function load({ id }) {
    const { state, search, offset, from = "", to = "", back } = params;
    const period = (from || to) && `${from}..${to}`;
    return {
      period,
      ...(await get("ui/api/partitions", { id, state, search, offset, period, back })),
    };
  }

  return { load, view };
}
