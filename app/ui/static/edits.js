// The changes that a person can make to the open photo. Whatever they draw, move, name or write becomes `edited`.

import { drawWith } from "./classes.js";
import { clipped, moved } from "./geometry.js";
import { change } from "./history.js";
import { check } from "./model.js";
import { tell } from "./notices.js";
import { send } from "./outbox.js";
import { difference } from "./patches.js";
import { keepPlace, select, selectedBox, selectedKeys, selectedLabel } from "./selection.js";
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
import { state } from "./state.js";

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

const forSelected = (fieldsOf) => ({
  boxes: Object.fromEntries(selectedKeys().map((key) => [key, fieldsOf(state.sheet.boxes[key])])),
});

// By about two pixels of the screen.
export function nudge([across, down], isResizing) {
  const [dx, dy] = [across, down].map((way) => way * Math.max(1, Math.round(2 / state.view.scale)));
  const run = `${state.photo.id}/${selectedKeys()}`;
  for (const key of selectedKeys()) {
    const { box } = state.sheet.boxes[key];
    placeBox(key, isResizing ? [box[0], box[1], box[2] + dx, box[3] + dy] : moved(box, dx, dy, state.photo), run);
  }
}

// For the selected boxes, and for the next that is drawn.
export function setClass(category) {
  drawWith(category);
  change(forSelected((box) => (box.category === category ? {} : { category, ...THEIRS })));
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

// The selected phrase, or else the selected boxes.
export function remove() {
  if (!state.selection.phrase) return removeBoxes();
  keepPlace();
  change(patchAt(state.selection, null));
}

export function removeBoxes() {
  keepPlace();
  change(forSelected(() => null));
}

export function removeProposals() {
  change({ boxes: Object.fromEntries(proposalsOf(state.sheet).map(([key]) => [key, null])) });
}

// Accepts or rejects the selected label, and goes on to the next in doubt.
export function decide(status) {
  change(state.selection.phrase ? patchAt(state.selection, { status }) : forSelected(() => ({ status })));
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
  const box = keyOfBox(state.sheet, rival) ?? newKey();
  const [twin] = phrasesOf(state.sheet, box).find(([, each]) => each.text.toLowerCase() === text.toLowerCase()) ?? [];
  const to = { box, phrase: twin ?? newKey() };
  const owner = to.box in state.sheet.boxes ? { status: "accepted" } : { box: rival, category: "", ...THEIRS };
  const phrases = { [to.phrase]: twin ? { status: "accepted" } : { text, source: EDITED, status: "open" } };
  change({ boxes: { [from.box]: { phrases: { [from.phrase]: null } }, [to.box]: { ...owner, phrases } } });
  select(to);
  check(to);
}

// Accepting a photo accepts the boxes that are proposed on it.
export function decidePhoto(status) {
  const proposals = status === "accepted" ? proposalsOf(state.sheet) : [];
  const hasChanged = change({ status, boxes: Object.fromEntries(proposals.map(([key]) => [key, { status }])) });
  // Deciding as before still tells the server that the person has seen the data's change.
  if (!hasChanged && state.rows.get(state.photo.id).outdated) send(state.photo.id, {});
}

export function startOver() {
  if (change(difference(state.sheet, state.photo.given) ?? {}))
    tell("The photo is as the data has it. Undo takes that back.");
}
