// The changes that a person can make to the open photo. Whatever they draw, move, name or write becomes `edited`.

import { clipped, moved } from "./geometry.js";
import { change } from "./history.js";
import { check } from "./model.js";
import { tell } from "./notices.js";
import { difference } from "./patches.js";
import { keepPlace, select, selectedBox, selectedLabel } from "./selection.js";
import {
  EDITED,
  isTrouble,
  keyOfBox,
  labelAt,
  mostDoubtful,
  newKey,
  patchAt,
  phrasesOf,
  proposalsOf,
} from "./sheet.js";
import { set, state } from "./state.js";

const THEIRS = { source: EDITED, status: "accepted" };

// Returns whether any of it was on the photo.
export function addBox(place, traits) {
  const [key, box] = [newKey(), clipped(place, state.photo)];
  if (!box) return false;
  change({ boxes: { [key]: { box, category: state.drawingClass, phrases: {}, ...THEIRS } } });
  select({ box: key }, traits);
  return true;
}

export function placeBox(key, place, run) {
  const [box, old] = [clipped(place, state.photo), state.sheet.boxes[key]];
  if (!box || !old || !difference(old.box, box)) return Boolean(box);
  change({ boxes: { [key]: { box, ...THEIRS } } }, run);
  for (const [phrase, { opinion }] of phrasesOf(state.sheet, key)) if (opinion) check({ box: key, phrase });
  return true;
}

// By about two pixels of the screen.
export function nudge([across, down], isResizing) {
  const [key, { box }] = [state.selection.box, selectedBox()];
  const [dx, dy] = [across, down].map((way) => way * Math.max(1, Math.round(2 / state.view.scale)));
  const place = isResizing ? [box[0], box[1], box[2] + dx, box[3] + dy] : moved(box, dx, dy, state.photo);
  placeBox(key, place, `${state.photo.id}/${key}`);
}

// For the selected box, and for the next that is drawn.
export function setClass(category) {
  set({ drawingClass: category });
  if (selectedBox() && selectedBox().category !== category) {
    change({ boxes: { [state.selection.box]: { category, ...THEIRS } } });
  }
}

// A place with no phrase gets a new one, and empty text deletes the phrase.
export function setPhrase({ box, phrase }, text, fields = { source: EDITED, status: "open" }) {
  const place = { box, phrase: phrase ?? newKey() };
  if (text === (labelAt(state.sheet, place)?.text ?? "")) return;
  if (!text) return change(patchAt(place, null));
  const patch = patchAt(place, { text, opinion: null, ...fields });
  if (state.sheet.boxes[box]?.status === "proposed") patch.boxes[box].status = "accepted";
  change(patch);
  select(place);
  if (box) check(place);
}

export function remove() {
  const { box, phrase } = state.selection;
  keepPlace();
  change(patchAt(box ? { box } : { box, phrase }, null));
}

export function removeProposals() {
  change({ boxes: Object.fromEntries(proposalsOf(state.sheet).map(([key]) => [key, null])) });
}

// Accepts or rejects the selected label, and goes on to the next in doubt.
export function decide(status) {
  change(patchAt(state.selection, { status }));
  select(mostDoubtful(state.sheet) ?? state.selection);
}

// What the model would have in place of the selected label: its words, and a way to take it.
export function suggestion() {
  const { opinion } = selectedLabel() ?? {};
  if (opinion?.category && opinion.category !== selectedBox()?.category) {
    return { words: `Make it ${opinion.category}`, take: () => setClass(opinion.category) };
  }
  if (state.selection.phrase && opinion?.rival && isTrouble(opinion.verdict) && opinion.verdict !== "fits no box") {
    return { words: "Move to the rival", take: () => movePhrase(opinion.rival) };
  }
  return null;
}

function movePhrase(rival) {
  const [{ text }, from] = [selectedLabel(), state.selection];
  const to = { box: keyOfBox(state.sheet, rival) ?? newKey(), phrase: newKey() };
  const owner = to.box in state.sheet.boxes ? { status: "accepted" } : { box: rival, category: "", ...THEIRS };
  const phrases = { [to.phrase]: { text, source: EDITED, status: "open" } };
  change({ boxes: { [from.box]: { phrases: { [from.phrase]: null } }, [to.box]: { ...owner, phrases } } });
  select(to);
  check(to);
}

// Accepting a photo accepts the boxes that are proposed on it.
export function decidePhoto(status) {
  const proposals = status === "accepted" ? proposalsOf(state.sheet) : [];
  change({ status, boxes: Object.fromEntries(proposals.map(([key]) => [key, { status }])) });
}

export function startOver() {
  if (change(difference(state.sheet, state.photo.given) ?? {}))
    tell("The photo is as the data has it. Undo takes that back.");
}
