// Boxes, as [x, y, width, height] in the photo's own pixels.

export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const tenths = (value) => Math.round(10 * value) / 10;

export function fromCorners(x1, y1, x2, y2) {
  return [Math.min(x1, x2), Math.min(y1, y2), Math.abs(x2 - x1), Math.abs(y2 - y1)];
}

// The part that is on the photo, or null if that is under a pixel wide or high.
export function clipped([x, y, width, height], size) {
  const [left, right] = [x, x + width].map((each) => tenths(clamp(each, 0, size.width)));
  const [top, bottom] = [y, y + height].map((each) => tenths(clamp(each, 0, size.height)));
  return right - left >= 1 && bottom - top >= 1 ? [left, top, tenths(right - left), tenths(bottom - top)] : null;
}

// It stops at the photo's edge, and keeps its size.
export function moved([x, y, width, height], dx, dy, size) {
  return [clamp(x + dx, 0, size.width - width), clamp(y + dy, 0, size.height - height), width, height];
}

// `sides` has some of n, s, w and e.
export function resized([x, y, width, height], sides, dx, dy) {
  const by = (side, distance) => (sides.includes(side) ? distance : 0);
  return fromCorners(x + by("w", dx), y + by("n", dy), x + width + by("e", dx), y + height + by("s", dy));
}

export function contains([x, y, width, height], [px, py], margin = 0) {
  return px >= x - margin && px <= x + width + margin && py >= y - margin && py <= y + height + margin;
}

export function overlap(a, b) {
  return a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
}
