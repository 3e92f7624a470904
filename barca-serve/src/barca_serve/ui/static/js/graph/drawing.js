// Draws the graph where the server's layout puts it, and moves the selection with the arrow keys.

import { render, svg, visible } from "../dom.js";
import { capital, count, shortName } from "../format.js";
import { PATHS } from "../icons.js";
import { look } from "../states.js";
import { Viewport } from "./viewport.js";

const [WIDTH, HEIGHT] = [176, 68];
const [COLUMN, ROW] = [WIDTH + 44, HEIGHT + 32];
const pen = document.createElement("canvas").getContext("2d");

const boxOf = ({ place: [column, row] }) => ({
  x: column * COLUMN,
  y: row * ROW,
  width: WIDTH,
  height: HEIGHT,
});

/** SVG has no ellipsis of its own. */
function clip(text, font, room) {
  pen.font = `${font} Inter, system-ui, sans-serif`;
  const letters = [...visible(text)].slice(0, 60);
  if (pen.measureText(letters.join("")).width <= room) return letters.join("");
  while (pen.measureText(`${letters.join("")}…`).width > room) letters.pop();
  return `${letters.join("")}…`;
}

function scheduleOf({ cron, schedules, pinned, freshness }) {
  if (cron) return ["clock", cron];
  const more = schedules.length > 1 ? ` +${schedules.length - 1}` : "";
  if (schedules.length) return ["clock", `follows ${shortName(schedules[0])}${more}`];
  return pinned ? ["pin", capital(freshness)] : ["dash", "no schedule"];
}

function face(node) {
  const { label, icon } = look(node.state);
  const [symbol, schedule] = scheduleOf(node);
  const keys = node.partitions;
  const detail =
    keys && node.cached && keys.missing
      ? `${count(keys.cached)}/${count(keys.total)} keys`
      : keys && `${count(keys.total)} keys`;
  const summary = [node.kind, node.state !== "always_runs" && label.toLowerCase(), detail]
    .filter(Boolean)
    .join(" · ");
  const mark = (name, transform, style) =>
    svg("path.mark", { d: PATHS[name], transform, class: style, "data-icon": name });
  return [
    svg("circle", { cx: 19, cy: 18, r: 9 }),
    mark(icon, "translate(13 12) scale(.75)", "state"),
    svg("text.name", { x: 34, y: 22.5 }, clip(node.name, "600 13px", WIDTH - 42)),
    svg("text", { x: 11, y: 42 }, clip(summary, "11px", WIDTH - 18)),
    mark(symbol, "translate(10 48.5) scale(.7)"),
    svg("text", { x: 25, y: 58 }, clip(schedule, "11px", WIDTH - 32)),
  ];
}

function shapeOf(node, withFace) {
  return [
    svg("title", `${node.id}\n${node.why}`),
    withFace &&
      node.partitioned &&
      svg("rect.sheet", { x: 4, y: 4, width: WIDTH, height: HEIGHT, rx: 9 }),
    svg("rect.body", { width: WIDTH, height: HEIGHT, rx: 9 }),
    withFace && svg("g.detail", face(node)),
  ];
}

export class Drawing {
  nodes = [];
  edges = [];
  selected = -1;
  #shape = "";
  #elements = [];
  #drawn = [];
  #withFace = new Set();
  #lines = svg("path.edges");
  #near = svg("path.edges.near");
  #layer = svg("g");

  /** `onSelect` and `onOpen` take a node's id. */
  constructor({ onSelect, onOpen }) {
    const content = svg("g", this.#lines, this.#near, this.#layer);
    const idAt = (event) => this.nodes[event.target.closest(".node")?.dataset.number]?.id;
    this.element = svg(
      "svg.drawing",
      {
        role: "listbox",
        tabindex: 0,
        "aria-label": "Graph. The arrow keys move between nodes, and Enter opens one.",
        onclick: (event) => {
          if (this.viewport.dragged) return;
          onSelect(idAt(event));
          this.reveal();
        },
        onkeydown: (event) => this.#press(event, onSelect, onOpen),
      },
      content,
    );
    this.viewport = new Viewport(this.element, content, () => this.#drawFaces());
  }

  /** Returns whether the layout changed. Otherwise only the nodes that look different are touched. */
  update(nodes, edges) {
    const shape = JSON.stringify([nodes.map((node) => [node.id, node.place]), edges]);
    const moved = shape !== this.#shape;
    [this.nodes, this.edges, this.#shape] = [nodes, edges, shape];
    if (moved) {
      this.#drawn = [];
      this.#withFace.clear();
      this.#elements = nodes.map((node, number) => {
        const { x, y } = boxOf(node);
        return svg("g.node", {
          role: "option",
          id: `node-${number}`,
          "data-number": number,
          transform: `translate(${x} ${y})`,
        });
      });
      this.#layer.replaceChildren(...this.#elements);
      this.#lines.setAttribute("d", edges.map((edge) => this.#curve(edge)).join(""));
      this.element.classList.toggle("dense", edges.length > 300);
    }
    nodes.forEach((node, number) => {
      const [element, text] = [this.#elements[number], JSON.stringify(node)];
      if (text === this.#drawn[number]) return;
      this.#drawn[number] = text;
      element.dataset.tone = look(node.state).tone;
      element.ariaLabel = visible(`${node.name}, ${look(node.state).label}`);
      render(element, shapeOf(node, this.#withFace.has(number)));
    });
    return moved;
  }

  /** Text for thousands of nodes would take seconds, so only those that can be read have any. */
  #drawFaces() {
    const isLegible = this.viewport.legible();
    this.nodes.forEach((node, number) => {
      const wanted = isLegible(boxOf(node));
      if (wanted === this.#withFace.has(number)) return;
      this.#withFace[wanted ? "add" : "delete"](number);
      render(this.#elements[number], shapeOf(node, wanted));
    });
  }

  #curve([source, target, bends]) {
    const middle = ([column, row]) => [column * COLUMN, row * ROW + HEIGHT / 2];
    let [x, y] = middle(this.nodes[source].place);
    let path = `M${(x += WIDTH)} ${y}`;
    [...bends, this.nodes[target].place].map(middle).forEach(([toX, toY], n) => {
      const pull = Math.max(24, Math.min(200, (toX - x) / 2));
      path += `C${x + pull} ${y} ${toX - pull} ${toY} ${toX - 6} ${toY}`;
      path += n < bends.length ? `h${WIDTH + 6}` : "h5m-5-4l5 4-5 4";
      [x, y] = [toX + WIDTH, toY];
    });
    return path;
  }

  /** Marks one node and its edges, and fades the nodes that `isWanted` refuses. */
  highlight(id, isWanted) {
    this.selected = this.nodes.findIndex((node) => node.id === id);
    const near = this.edges.filter(
      ([source, target]) => this.selected === source || this.selected === target,
    );
    this.#elements.forEach((element, number) => {
      const chosen = number === this.selected;
      element.classList.toggle("faded", !isWanted(this.nodes[number]) && !chosen);
      if (element.ariaSelected !== String(chosen)) element.ariaSelected = chosen;
    });
    this.#near.classList.toggle("many", near.length > 30);
    this.#near.setAttribute("d", near.map((edge) => this.#curve(edge)).join(""));
    this.element.setAttribute("aria-activedescendant", this.#elements[this.selected]?.id ?? "");
  }

  fit() {
    const places = [
      ...this.nodes.map((node) => node.place),
      ...this.edges.flatMap((edge) => edge[2]),
    ];
    const [columns, rows] = [0, 1].map((axis) =>
      places.reduce((most, place) => Math.max(most, place[axis]), 0),
    );
    this.viewport.fit({ x: 0, y: 0, width: columns * COLUMN + WIDTH, height: rows * ROW + HEIGHT });
  }

  reveal() {
    if (this.selected >= 0) this.viewport.reveal(boxOf(this.nodes[this.selected]));
  }

  /** Left and right follow edges where there are any. Up and down stay in the column. */
  #neighbour(dx, dy) {
    if (this.selected < 0) return this.nodes[0];
    const [x, y] = this.nodes[this.selected].place;
    const [here, there] = dx > 0 ? [0, 1] : [1, 0];
    const linked = dx
      ? this.edges
          .filter((edge) => edge[here] === this.selected)
          .map((edge) => this.nodes[edge[there]])
      : [];
    const ahead = ({ place }) =>
      dx ? (place[0] - x) * dx > 0 : place[0] === x && (place[1] - y) * dy > 0;
    const distance = ({ place }) => Math.hypot(place[0] - x, place[1] - y);
    return (linked.length ? linked : this.nodes.filter(ahead)).sort(
      (a, b) => distance(a) - distance(b),
    )[0];
  }

  #press(event, onSelect, onOpen) {
    const step = (dx, dy) => {
      const next = this.#neighbour(dx, dy);
      if (next) onSelect(next.id);
      this.reveal();
    };
    const action = {
      ArrowLeft: () => step(-1, 0),
      ArrowRight: () => step(1, 0),
      ArrowUp: () => step(0, -1),
      ArrowDown: () => step(0, 1),
      Enter: () => this.selected >= 0 && onOpen(this.nodes[this.selected].id),
      Escape: () => onSelect(),
      "+": () => this.viewport.zoom(1.4),
      "-": () => this.viewport.zoom(1 / 1.4),
      0: () => this.fit(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}
