// Panning and zooming, by mouse, touch and wheel.

const MOST_ZOOM = 1.6;
const LEAST_ZOOM = 0.02;
const LEGIBLE = 0.35; // Below this, text is not drawn.

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  #fitted = null; // The box that is kept in view as panels open and close, until the user moves.

  constructor(frame, content, onMove) {
    this.onMove = onMove;
    new ResizeObserver(() => this.#resized()).observe(frame);
    this.frame = frame;
    this.content = content;
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.#drag(event));
  }

  #resized() {
    if (this.#fitted) this.fit(this.#fitted);
    else this.onMove();
  }

  #show(x, y, scale) {
    this.#fitted = null;
    Object.assign(this, { x, y, scale });
    this.content.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.frame.classList.toggle("far", scale < LEGIBLE);
    this.onMove();
  }

  /** A test of whether some of a box is on the screen, and large enough to read. */
  legible() {
    const [left, top] = [-this.x / this.scale, -this.y / this.scale];
    const right = left + this.frame.clientWidth / this.scale;
    const bottom = top + this.frame.clientHeight / this.scale;
    return ({ x, y, width, height }) =>
      this.scale >= LEGIBLE && x < right && x + width > left && y < bottom && y + height > top;
  }

  #wheel(event) {
    event.preventDefault();
    const box = this.frame.getBoundingClientRect();
    const speed = event.ctrlKey ? 0.01 : event.deltaMode ? 0.05 : 0.002; // A pinch sets ctrlKey.
    this.zoom(Math.exp(-event.deltaY * speed), event.clientX - box.left, event.clientY - box.top);
  }

  #drag(down) {
    if (down.button) return;
    const { x, y } = this;
    const done = new AbortController();
    const options = { signal: done.signal };
    const move = (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      this.dragged ||= Math.hypot(dx, dy) > 4;
      if (this.dragged) this.#show(x + dx, y + dy, this.scale);
    };
    this.dragged = false;
    addEventListener("pointermove", move, options);
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => done.abort(), options);
  }

  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const scale = Math.min(MOST_ZOOM, Math.max(LEAST_ZOOM, this.scale * factor));
    const ratio = scale / this.scale;
    this.#show(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  #center(box, scale) {
    const x = this.frame.clientWidth / 2 - (box.x + box.width / 2) * scale;
    const y = this.frame.clientHeight / 2 - (box.y + box.height / 2) * scale;
    this.#show(x, y, scale);
  }

  fit(box) {
    const { clientWidth, clientHeight } = this.frame;
    const scale = Math.min(1.1, (clientWidth - 64) / box.width, (clientHeight - 96) / box.height);
    this.#center(box, Math.max(LEAST_ZOOM, scale));
    this.#fitted = box;
  }

  /** Moves only if the box cannot be read where it is. */
  reveal(box) {
    this.#resized(); // A panel may have opened just now.
    const [left, top] = [box.x * this.scale + this.x, box.y * this.scale + this.y];
    const [right, bottom] = [left + box.width * this.scale, top + box.height * this.scale];
    const inside =
      left >= 0 && top >= 0 && right <= this.frame.clientWidth && bottom <= this.frame.clientHeight;
    if (this.scale < LEGIBLE) this.#center(box, 0.9);
    else if (!inside) this.#center(box, this.scale);
  }
}
