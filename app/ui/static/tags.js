// The boxes' labels. Each is whole and inside the stage, however small its box or near the edge.

import { $, h, looksDifferent, setText, sync } from "./dom.js";
import { clamp, overlap } from "./geometry.js";
import { stageSize } from "./view.js";

const CROWD = 30; // Among more boxes than this, a tag that is wider than its box waits for the pointer or a zoom.
const CLEAR_OF_HANDLES = 9;
const SMALL = 44; // Pixels of the screen. A tag or the handles would hide much of such a box.
const MOST_SIZES = 2000;
const sizes = new Map();

// All at once, since reading a size between two writes lays the page out again.
function measure(texts) {
  if (sizes.size > MOST_SIZES) sizes.clear();
  const probes = [...new Set(texts)].filter((text) => !sizes.has(text)).map((text) => h("div.tag", {}, text));
  if (!probes.length) return;
  $("ruler").replaceChildren(...probes);
  for (const probe of probes) sizes.set(probe.textContent, [probe.offsetWidth + 1, probe.offsetHeight]);
  $("ruler").replaceChildren();
}

export const isSmall = ([, , width, height]) => Math.min(width, height) < SMALL;

// Above the box, below it, just inside, or beside it.
function spotsFor([x, y, boxWidth, boxHeight], [width, height], gap) {
  const column = [y - height - gap, y + boxHeight + gap, y].map((top) => [x - 1, top]);
  return [...column, [x + boxWidth + gap, y], [x - width - gap, y]].map(([left, top]) => [
    clamp(left, 0, stageSize.width - width),
    clamp(top, 0, stageSize.height - height),
    width,
    height,
  ]);
}

// Urgent tags always show. The others do where they cover no other, nor a small or selected box.
export function drawTags(shapes) {
  const whole = [0, 0, stageSize.width, stageSize.height];
  const inSight = shapes.filter(([, { at, text }]) => text && overlap(at, whole));
  measure(inSight.map(([, { text }]) => text));
  const [placed, taken] = [[], inSight.map(([, { at }]) => at).filter(isSmall)];
  for (const [key, shape] of inSight.sort(([, a], [, b]) => b.urgent - a.urgent)) {
    const size = sizes.get(shape.text);
    if (!shape.urgent && inSight.length > CROWD && size[0] > shape.at[2]) continue;
    const isSelected = shape.kinds.includes("selected");
    const spots = spotsFor(shape.at, size, isSelected ? CLEAR_OF_HANDLES : 1);
    const clearOf = (boxes) => spots.find((each) => !boxes.some((other) => overlap(each, other)));
    const spot = clearOf(taken) ?? (shape.urgent && (clearOf([shape.at]) ?? spots[0]));
    if (!spot) continue;
    taken.push(spot, ...(isSelected ? [shape.at] : []));
    placed.push([key, { ...shape, spot }]);
  }
  sync(
    $("tags"),
    placed,
    () => h("div"),
    (tag, { text, kinds, colour, spot: [x, y] }) => {
      if (!looksDifferent(tag, text, kinds, colour, x, y)) return;
      tag.className = `tag ${kinds.replace(/(\S+)/g, "of-$1")}`;
      tag.style.setProperty("--colour", colour ?? "");
      tag.style.translate = `${Math.round(x)}px ${Math.round(y)}px`;
      setText(tag, text);
    },
  );
}
