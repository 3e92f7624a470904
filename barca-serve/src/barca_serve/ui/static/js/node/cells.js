// A node's keys, as a grid of labelled cells.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { look } from "../states.js";

export const nameOf = (cell) => JSON.stringify(cell.values);
export const labelOf = (cell, dimensions) =>
  cell.values.map((value, n) => `${dimensions[n]}=${value}`).join(", ");

/** A grid of cells is one stop for the Tab key, and the arrow keys move inside it. */
export function moveFocus(event) {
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

/** A row for each combination of the dimensions but the last. `picked` has cells' names. */
export function cellGrid({ cells, dimensions }, picked, current, onToggle) {
  function square(cell) {
    const { label: state, tone, icon: symbol } = look(cell.state);
    const label = labelOf(cell, dimensions);
    const attributes = {
      "data-tone": tone,
      "aria-label": `${label}: ${state}`,
      "aria-pressed": picked.has(nameOf(cell)),
      title: `${label}\n${cell.why || state}`,
      tabindex: cell === (current ?? cells[0]) ? 0 : -1,
      onclick: (event) => onToggle(cell, event.shiftKey),
    };
    return h("button.cell", attributes, icon(symbol), h("span", cell.values.at(-1)));
  }

  const rows = Map.groupBy(cells, (cell) => cell.values.slice(0, -1).join(", "));
  const row = ([name, members]) => [
    dimensions.length > 1 && h("span.muted", name),
    h("div.cells", members.map(square)),
  ];
  return h(
    "div.grid",
    { class: dimensions.length > 1 && "rows", onkeydown: moveFocus },
    [...rows].map(row),
  );
}
