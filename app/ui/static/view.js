// Zoom and pan. A point of the photo is at `scale` times itself, plus `x` and `y`, in the stage's pixels.

import { $ } from "./dom.js";
import { clamp } from "./geometry.js";
import { on, set, state } from "./state.js";

const MARGIN = 20;
const MOST_SCALE = 40;

export const stageSize = { width: 0, height: 0 };
let isFitted = true;

export function onStage([x, y, width, height]) {
  const { scale, x: left, y: top } = state.view;
  return [left + x * scale, top + y * scale, width * scale, height * scale];
}

export function onPhoto([x, y]) {
  return [(x - state.view.x) / state.view.scale, (y - state.view.y) / state.view.scale];
}

const scaleToFit = (width, height, margin) =>
  Math.max(Math.min((stageSize.width - 2 * margin) / width, (stageSize.height - 2 * margin) / height), 0.001);

export const centre = () => [stageSize.width / 2, stageSize.height / 2];

// The photo always reaches the stage's centre, so it can't be lost.
function show(scale, x, y) {
  const [{ width, height }, [cx, cy]] = [state.photo, centre()];
  isFitted = false;
  set({ view: { scale, x: clamp(x, cx - width * scale, cx), y: clamp(y, cy - height * scale, cy) } });
}

function centreOn([x, y, width, height], scale) {
  const [cx, cy] = centre();
  show(scale, cx - (x + width / 2) * scale, cy - (y + height / 2) * scale);
}

export function fit() {
  const { width, height } = state.photo;
  centreOn([0, 0, width, height], scaleToFit(width, height, MARGIN));
  isFitted = true;
}

export function zoom(factor, [x, y] = centre()) {
  const least = scaleToFit(state.photo.width, state.photo.height, MARGIN) / 2;
  const [scale, [px, py]] = [clamp(state.view.scale * factor, least, MOST_SCALE), onPhoto([x, y])];
  show(scale, x - px * scale, y - py * scale);
}

export function zoomTo(box) {
  centreOn(box, Math.min(scaleToFit(box[2], box[3], stageSize.height / 5), MOST_SCALE));
}

export function pan(dx, dy) {
  show(state.view.scale, state.view.x + dx, state.view.y + dy);
}

// For a box that was selected by a key or from the list.
function bringIntoSight() {
  const { box } = state.sheet?.boxes[state.selection.box] ?? {};
  const [x, y, width, height] = box ? onStage(box) : [0, 0, 1, 1];
  if (x + width < 0 || y + height < 0 || x > stageSize.width || y > stageSize.height) centreOn(box, state.view.scale);
}

export function startView() {
  on("photo", fit);
  on("selection", () => isFitted || bringIntoSight());
  new ResizeObserver(
    ([
      {
        contentRect: { width, height },
      },
    ]) => {
      Object.assign(stageSize, { width, height });
      if (state.photo) isFitted ? fit() : pan(0, 0);
    },
  ).observe($("stage"));
}
