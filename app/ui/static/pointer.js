// The mouse on the stage: a click selects, and a drag draws, moves, resizes or pans.

import { $ } from "./dom.js";
import { focusClassIfNone } from "./editor.js";
import { addBox, placeBox } from "./edits.js";
import { clamp, clipped, contains, fromCorners, moved, resized } from "./geometry.js";
import { select, selectBoxes, selectedBox, toggleBox } from "./selection.js";
import { boxesOf } from "./sheet.js";
import { hasBoxes, isReady, on, set, state } from "./state.js";
import { onPhoto, onStage, pan, zoom } from "./view.js";

const LEAST_DRAG = 4; // Pixels of the screen. Less is a click.
const REACH = 7;

let isSpaceHeld = false;
let drag = null;

function pointOf({ clientX, clientY }) {
  const { left, top } = $("stage").getBoundingClientRect();
  return [clientX - left, clientY - top];
}

// The smallest first, so that a box inside another can be clicked.
function boxesAt(point) {
  const under = state.isBare ? [] : boxesOf(state.sheet).filter(([, { box }]) => contains(onStage(box), point, 2));
  return under.sort(([, { box: a }], [, { box: b }]) => a[2] * a[3] - b[2] * b[3]).map(([key]) => key);
}

function sidesAt([px, py], [x, y, width, height]) {
  const side = (at, start, length, [first, last]) => {
    const inside = Math.min(REACH, length / 4);
    return at <= start + inside ? first : at >= start + length - inside ? last : "";
  };
  return side(py, y, height, "ns") + side(px, x, width, "we");
}

// What a drag from here would do: pan, draw, move, select all in a band, or the sides that it would pull.
// A box that was just drawn holds only by its corners, since the next object often starts inside it.
function gripAt(point, { buttons, shiftKey, ctrlKey, metaKey }) {
  if (isSpaceHeld || buttons & 6 || !hasBoxes()) return "pan";
  if (ctrlKey || metaKey) return "band";
  const at = selectedBox() && !state.isBare && onStage(selectedBox().box);
  if (!at || shiftKey || !contains(at, point, REACH)) return "draw";
  const sides = sidesAt(point, at);
  if (state.selection.isJustDrawn) return sides.length === 2 ? sides : "draw";
  return sides || "move";
}

function press(event) {
  if (!isReady() || event.target.closest(".overlay")) return;
  document.activeElement.blur();
  const point = pointOf(event);
  const grip = gripAt(point, event);
  drag = { grip, start: point, last: point, origin: onPhoto(point), key: state.selection.box, box: selectedBox()?.box };
  $("stage").setPointerCapture(event.pointerId);
}

function move(event) {
  if (!isReady()) return;
  const point = pointOf(event);
  $("guides").style.translate = `${point[0]}px ${point[1]}px`;
  if (!drag) return hover(point, event);
  drag.isUnderWay ||= Math.hypot(point[0] - drag.start[0], point[1] - drag.start[1]) >= LEAST_DRAG;
  if (!drag.isUnderWay) return;
  const { grip, origin, last, key, box } = drag;
  const [x, y] = onPhoto(point);
  const [dx, dy] = [x - origin[0], y - origin[1]];
  drag.last = point;
  if (grip === "pan") return pan(point[0] - last[0], point[1] - last[1]);
  if (["draw", "band"].includes(grip)) {
    return set({ dragged: within({ box: fromCorners(...origin, x, y), isBand: grip === "band" }), hovered: null });
  }
  set({
    dragged: within({ key, box: grip === "move" ? moved(box, dx, dy, state.photo) : resized(box, grip, dx, dy) }),
  });
}

function within(dragged) {
  const box = clipped(dragged.box, state.photo);
  return box && { ...dragged, box };
}

function hover(point, event) {
  const isOnPhoto = !event.target.closest(".overlay");
  const grip = isOnPhoto ? gripAt(point, event) : "";
  $("stage").dataset.grip = grip;
  const hovered = (["draw", "move"].includes(grip) && boxesAt(point)[0]) || null;
  if (hovered !== state.hovered) set({ hovered });
}

function release(event) {
  const [ended, { dragged }] = [drag, state];
  cancelDrag();
  if (!ended) return;
  if (!ended.isUnderWay && ended.grip !== "pan") click(ended.start, ended.grip === "band" || event.shiftKey);
  else if (dragged?.isBand) selectBoxes(boxesIn(dragged.box));
  else if (dragged?.key) placeBox(dragged.key, dragged.box);
  else if (dragged && addBox(dragged.box, { isJustDrawn: true })) focusClassIfNone();
  hover(pointOf(event), event);
}

function boxesIn(band) {
  const isInside = ([, { box }]) => contains(band, [box[0] + box[2] / 2, box[1] + box[3] / 2]);
  const inside = boxesOf(state.sheet).filter(isInside);
  return inside.map(([key]) => key);
}

// Another click on the same spot goes to the next box under it.
function click(point, isAdding) {
  const [keys, { box, clicked }] = [boxesAt(point), state.selection];
  if (isAdding) return keys.length && toggleBox(keys[0]);
  const isAgain = clicked && contains([...clicked, 0, 0], point, LEAST_DRAG);
  select({ box: keys[isAgain ? (keys.indexOf(box) + 1) % keys.length : 0] ?? null }, { clicked: point });
}

// Returns whether there was one.
export function cancelDrag() {
  const wasDragging = Boolean(drag?.isUnderWay);
  drag = null;
  if (state.dragged) set({ dragged: null });
  return wasDragging;
}

function turnWheel(event) {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  // A pinch on a trackpad comes as small turns with Ctrl.
  if (isReady()) zoom(Math.exp(-clamp(pixels * (event.ctrlKey ? 5 : 1), -120, 120) / 500), pointOf(event));
}

function holdSpace({ type, code, target }) {
  if (type !== "blur" && (code !== "Space" || target !== document.body)) return;
  isSpaceHeld = type === "keydown";
  $("stage").dataset.grip = isSpaceHeld ? "pan" : "draw";
}

export function startPointer() {
  Object.assign($("stage"), {
    onpointerdown: press,
    onpointermove: move,
    onpointerup: release,
    onpointercancel: cancelDrag,
    onpointerleave: () => state.hovered && set({ hovered: null }),
    oncontextmenu: (event) => event.preventDefault(),
  });
  $("stage").addEventListener("wheel", turnWheel, { passive: false });
  for (const type of ["keydown", "keyup", "blur"]) addEventListener(type, holdSpace);
  on("wanted", cancelDrag);
}
