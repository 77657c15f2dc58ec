// The boxes' labels. Each is whole and inside the stage, however small its box or near the edge.

import { $, h, looksDifferent, setText, sync } from "./dom.js";
import { clamp, overlap } from "./geometry.js";
import { stageSize } from "./view.js";

const CROWD = 30; // Among more boxes than this, a tag that is wider than its box waits for the pointer or a zoom.
const CLEAR_OF_HANDLES = 6;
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

// Above the box, below it, or just inside.
function spotsFor([x, y, , boxHeight], [width, height], gap) {
  const left = clamp(x - 1, 0, stageSize.width - width);
  return [y - height - gap, y + boxHeight + gap, y].map((top) => [
    left,
    clamp(top, 0, stageSize.height - height),
    width,
    height,
  ]);
}

// Urgent tags always show. The others do where they cover no other, nor the selected box.
export function drawTags(shapes) {
  const whole = [0, 0, stageSize.width, stageSize.height];
  const inSight = shapes.filter(([, { at, text }]) => text && overlap(at, whole));
  measure(inSight.map(([, { text }]) => text));
  const [placed, taken] = [[], []];
  for (const [key, shape] of inSight.sort(([, a], [, b]) => b.urgent - a.urgent)) {
    const size = sizes.get(shape.text);
    if (!shape.urgent && inSight.length > CROWD && size[0] > shape.at[2]) continue;
    const isSelected = shape.kinds.includes("selected");
    const spots = spotsFor(shape.at, size, isSelected ? CLEAR_OF_HANDLES : 0);
    const spot = spots.find((each) => !taken.some((other) => overlap(each, other)));
    if (spot || shape.urgent) taken.push(spot ?? spots[0], ...(isSelected ? [shape.at] : []));
    if (spot || shape.urgent) placed.push([key, { ...shape, spot: spot ?? spots[0] }]);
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
