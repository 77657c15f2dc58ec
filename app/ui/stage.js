// The photo and its boxes, each a button. A box is [x, y, width, height] in the photo's own pixels.

const LEAST_DRAG = 6; // Screen pixels. Less is a click.

export class Stage {
  #element = document.getElementById("stage");
  #outline = document.getElementById("outline");
  #buttons = new Map();
  #size;
  #on;

  // `on.choose(box)` is called for a box that was clicked or drawn, and `on.change()` when one comes or goes.
  constructor(on) {
    this.#on = on;
    this.#element.addEventListener("pointerdown", (press) => press.button === 0 && this.#draw(press));
  }

  get boxes() {
    return [...this.#buttons.keys()];
  }

  show({ uri, width, height }) {
    for (const button of this.#buttons.values()) button.remove();
    this.#buttons.clear();
    this.#size = [width, height];
    this.#element.style.setProperty("--aspect", width / height);
    this.#element.querySelector("img").src = uri;
    this.#element.hidden = false;
  }

  // Returns the part of the box that is inside the photo, or null if that is under two pixels a side.
  add([x, y, width, height], label) {
    const [left, top] = [Math.max(x, 0), Math.max(y, 0)];
    const box = [left, top, Math.min(x + width, this.#size[0]) - left, Math.min(y + height, this.#size[1]) - top];
    if (!(box[2] >= 2 && box[3] >= 2)) return null;
    const button = Object.assign(document.createElement("button"), { className: "box" });
    button.ariaLabel = `${label} at ${box.map(Math.round).join(", ")}`;
    button.append(document.createElement("span"));
    button.addEventListener("click", () => this.#on.choose(box));
    button.addEventListener("keydown", ({ key }) => ["Delete", "Backspace"].includes(key) && this.#remove(box));
    this.#place(button, box);
    this.#element.append(button);
    this.#buttons.set(box, button);
    // Smaller boxes lie on top, so that every one can be clicked.
    const bySize = this.boxes.sort((a, b) => b[2] * b[3] - a[2] * a[3]);
    bySize.forEach((each, order) => (this.#buttons.get(each).style.zIndex = order));
    this.#on.change();
    return box;
  }

  // Lights the boxes nearest to those of the [box, text] pairs, which have been through 32-bit floats.
  light(...pairs) {
    for (const button of this.#buttons.values()) button.className = "box";
    for (const [box, text] of pairs) {
      const distance = (other) => Math.hypot(...other.map((number, i) => number - box[i]));
      const button = this.#buttons.get(this.boxes.sort((a, b) => distance(a) - distance(b))[0]);
      button.className = pairs.length > 1 ? "box lit one-of-many" : "box lit";
      button.firstChild.textContent = text;
    }
  }

  #remove(box) {
    const button = this.#buttons.get(box);
    const [boxes, index] = [this.boxes, this.boxes.indexOf(box)];
    (this.#buttons.get(boxes[index + 1] ?? boxes[index - 1]) ?? document.getElementById("box")).focus();
    button.remove();
    this.#buttons.delete(box);
    this.#on.change();
  }

  #draw(press) {
    const frame = this.#element.getBoundingClientRect();
    const scale = this.#size[0] / frame.width;
    const reached = ({ clientX, clientY }) =>
      [
        Math.min(press.clientX, clientX) - frame.left,
        Math.min(press.clientY, clientY) - frame.top,
        Math.abs(clientX - press.clientX),
        Math.abs(clientY - press.clientY),
      ].map((length) => Math.round(length * scale));
    const drag = new AbortController();
    const follow = (type, listener) => window.addEventListener(type, listener, { signal: drag.signal });
    const stop = () => {
      drag.abort();
      this.#outline.hidden = true;
    };
    follow("pointermove", (move) => {
      if (Math.hypot(move.clientX - press.clientX, move.clientY - press.clientY) < LEAST_DRAG) return;
      this.#element.setPointerCapture(press.pointerId); // So that the box under the pointer gets no click.
      this.#place(this.#outline, reached(move));
      this.#outline.hidden = false;
    });
    follow("pointerup", (release) => {
      const box = !this.#outline.hidden && this.add(reached(release), "Your box");
      stop();
      if (box) this.#on.choose(box);
    });
    follow("pointercancel", stop);
  }

  #place({ style }, box) {
    [style.left, style.top, style.width, style.height] = box.map((each, i) => `${(100 * each) / this.#size[i % 2]}%`);
  }
}
