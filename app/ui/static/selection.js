// The boxes and the phrase that the keys act on.

import { labelAt, mostDoubtful, placesOf } from "./sheet.js";
import { set, state } from "./state.js";

let left = {};

// What is being typed belongs to the old selection, so it is saved before that changes.
export function endTyping() {
  if (document.activeElement.matches("#editor input, #editor textarea")) document.activeElement.blur();
}

// With no `phrase` given, the box's most doubtful is selected, or its first. `traits` stay with the selection.
export function select({ box, phrase }, traits = {}) {
  if (box !== state.selection.box) endTyping();
  if (box && phrase === undefined) {
    const places = placesOf(state.sheet).filter((each) => each.box === box);
    phrase = (mostDoubtful(state.sheet, places) ?? places[0])?.phrase;
  }
  set({ selection: { box, phrase: phrase ?? null, others: [], ...traits } });
}

// The last is the one that the editor shows.
export function selectBoxes(keys) {
  if (keys.length > 1) select({ box: keys.at(-1), phrase: null }, { others: keys.slice(0, -1) });
  else select({ box: keys[0] ?? null });
}

export function toggleBox(key) {
  const keys = selectedKeys();
  selectBoxes(keys.includes(key) ? keys.filter((each) => each !== key) : [...keys, key]);
}

export const selectedKeys = () =>
  [...state.selection.others, state.selection.box].filter((key) => state.sheet?.boxes[key]);

export const selectedBox = () => state.sheet?.boxes[state.selection.box];
export const selectedLabel = () => labelAt(state.sheet, state.selection);

export function selectedIndex() {
  const { box, phrase } = state.selection;
  return placesOf(state.sheet).findIndex((each) => each.box === box && (!phrase || each.phrase === phrase));
}

// So that stepping goes on from where a deleted label was.
export function keepPlace() {
  left = { photo: state.photo.id, index: selectedIndex() };
}

export function step(direction) {
  const places = placesOf(state.sheet);
  let index = selectedLabel() ? selectedIndex() + direction : direction > 0 ? 0 : -1;
  if (!selectedLabel() && left.photo === state.photo.id) index = left.index + Math.min(direction, 0);
  left = {};
  if (places.length) select(places.at(index % places.length));
}
