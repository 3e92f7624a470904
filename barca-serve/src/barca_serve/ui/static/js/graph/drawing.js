// Draws the graph where the server's layout puts it, and moves the selection with the arrow keys.

import { render, svg, visible } from "../dom.js";
import { look } from "../states.js";
import { HEIGHT, WIDTH, painter } from "./box.js";
import { Viewport } from "./viewport.js";

const [COLUMN, ROW] = [WIDTH + 44, HEIGHT + 32];
const ARROW = "h5m-5-4l5 4-5 4";

const boxOf = ({ place: [column, row] }) => ({
  x: column * COLUMN,
  y: row * ROW,
  width: WIDTH,
  height: HEIGHT,
});

export class Drawing {
  nodes = [];
  edges = [];
  selected = -1;
  #shape = "";
  #paint = null;
  #elements = [];
  #drawn = [];
  #withFace = new Set();
  #lines = svg("path.edges");
  #near = svg("path.edges.near");
  #layer = svg("g");

  /** `onSelect` and `onOpen` take a box's id, and `onToggle` a group's. `kept` is the page's. */
  constructor(kept, { onSelect, onOpen, onToggle }) {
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
          const group = event.target.closest("[data-toggle]")?.dataset.toggle;
          if (group) return onToggle(group);
          onSelect(idAt(event));
          this.reveal();
        },
        onkeydown: (event) => this.#press(event, onSelect, onOpen),
      },
      content,
    );
    this.viewport = new Viewport(this.element, content, kept, () => this.#drawFaces());
  }

  /** Unless the layout has changed, only the nodes that look different are touched. */
  update({ nodes, edges, groups }) {
    const shape = JSON.stringify([nodes.map((node) => [node.id, node.place]), edges]);
    const [before, moved] = [this.nodes, shape !== this.#shape];
    [this.nodes, this.edges, this.#shape] = [nodes, edges, shape];
    this.#paint = painter(nodes, groups);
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
      render(element, this.#paint(node, this.#withFace.has(number)));
    });
    if (moved) this.#keepView(before);
  }

  /** Once the user has moved the view, the node nearest to its middle stays where it was. */
  #keepView(before) {
    if (!this.viewport.isChosen) return this.fit();
    const now = new Map(this.nodes.map((node) => [node.id, node]));
    const distance = (node) => this.viewport.distanceTo(boxOf(node));
    const [anchor] = before
      .filter((node) => now.has(node.id))
      .sort((a, b) => distance(a) - distance(b));
    if (anchor) this.viewport.follow(boxOf(anchor), boxOf(now.get(anchor.id)));
    else if (before.length) this.fit();
    else this.#drawFaces();
  }

  /** Text for thousands of nodes would take seconds, so only those that can be read have any. */
  #drawFaces() {
    const isLegible = this.viewport.legible();
    this.nodes.forEach((node, number) => {
      const wanted = isLegible(boxOf(node));
      if (wanted === this.#withFace.has(number)) return;
      this.#withFace[wanted ? "add" : "delete"](number);
      render(this.#elements[number], this.#paint(node, wanted));
    });
  }

  #curve([source, target, bends]) {
    const middle = ([column, row]) => [column * COLUMN, row * ROW + HEIGHT / 2];
    let [x, y] = middle(this.nodes[source].place);
    let path = `M${(x += WIDTH)} ${y}`;
    // An edge that closes a cycle through a folded group goes back between the rows.
    const [backX, backY] = middle(this.nodes[target].place);
    if (backX < x) return `${path}h14V${y - ROW / 2}H${backX - 18}V${backY}h12${ARROW}`;
    [...bends, this.nodes[target].place].map(middle).forEach(([toX, toY], n) => {
      const pull = Math.max(24, Math.min(200, (toX - x) / 2));
      path += `C${x + pull} ${y} ${toX - pull} ${toY} ${toX - 6} ${toY}`;
      path += n < bends.length ? `h${WIDTH + 6}` : ARROW;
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
