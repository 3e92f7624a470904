// Panning and zooming, by mouse, wheel, touch and pinch.

const MOST_ZOOM = 1.6;
const LEAST_ZOOM = 0.02;
const LEGIBLE = 0.35; // Below this, text is not drawn.

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  #fitted = null; // The box that is kept in view as panels open and close, until the user moves.
  #pointers = new Map(); // Where each one that is down was last, by its id.

  /** `kept.viewport` has the view that the user has chosen, if there is one. */
  constructor(frame, content, kept, onMove) {
    Object.assign(this, { frame, content, kept, onMove }, kept.viewport);
    this.#apply();
    new ResizeObserver(() => this.#resized()).observe(frame);
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.#drag(event));
  }

  get isChosen() {
    return Boolean(this.kept.viewport);
  }

  #resized() {
    if (this.#fitted) this.fit(this.#fitted);
    else this.onMove();
  }

  #show(x, y, scale) {
    this.#fitted = null;
    this.kept.viewport = { x, y, scale };
    Object.assign(this, this.kept.viewport);
    this.#apply();
    this.onMove();
  }

  #apply() {
    this.content.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
    this.frame.classList.toggle("far", this.scale < LEGIBLE);
  }

  /** From the middle of the screen. */
  distanceTo({ x, y, width, height }) {
    return Math.hypot(
      (x + width / 2) * this.scale + this.x - this.frame.clientWidth / 2,
      (y + height / 2) * this.scale + this.y - this.frame.clientHeight / 2,
    );
  }

  /** Keeps a box that has moved where it was on the screen. */
  follow(from, to) {
    this.#pan((from.x - to.x) * this.scale, (from.y - to.y) * this.scale);
  }

  #pan(dx, dy) {
    this.#show(this.x + dx, this.y + dy, this.scale);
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
    const done = new AbortController();
    const onOwn = (type, act) =>
      addEventListener(type, (event) => event.pointerId === down.pointerId && act(event), {
        signal: done.signal,
      });
    const end = () => {
      this.#pointers.delete(down.pointerId);
      done.abort();
    };
    this.dragged = this.#pointers.size > 0;
    this.#pointers.set(down.pointerId, down);
    onOwn("pointermove", (event) => this.#move(event));
    onOwn("pointerup", end);
    onOwn("pointercancel", end);
  }

  /** One pointer pans. With two, the drawing stays under both. */
  #move(now) {
    const gap = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const last = this.#pointers.get(now.pointerId);
    this.dragged ||= gap(now, last) > 4;
    if (!this.dragged) return;
    this.#pointers.set(now.pointerId, now);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== now);
    const share = other ? 0.5 : 1;
    this.#pan(share * (now.clientX - last.clientX), share * (now.clientY - last.clientY));
    if (!other || !gap(last, other)) return;
    const { left, top } = this.frame.getBoundingClientRect();
    const middle = [
      (now.clientX + other.clientX) / 2 - left,
      (now.clientY + other.clientY) / 2 - top,
    ];
    this.zoom(gap(now, other) / gap(last, other), ...middle);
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
    [this.#fitted, this.kept.viewport] = [box, null];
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
