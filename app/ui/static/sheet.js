// Reading a photo's sheet: its boxes, their phrases, and its captions, which are phrases of no box.

import { state } from "./state.js";

export const EDITED = "edited";
export const MODEL_LABELLED = "model-labelled";

const inOrder = (labels) => Object.entries(labels ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));

export const boxesOf = (sheet) => inOrder(sheet?.boxes);
export const phrasesOf = (sheet, box) => inOrder(box ? sheet.boxes[box]?.phrases : sheet.captions);
export const proposalsOf = (sheet) => boxesOf(sheet).filter(([, each]) => each.status === "proposed");

// As the server judges it. Until there is a class, a phrase is label enough.
export function lacksClass({ category, status, phrases }) {
  const isWanted = state.classes.some(Boolean) || !Object.keys(phrases).length;
  return state.data.needs_classes && isWanted && !category && ["open", "accepted"].includes(status);
}

// A place is { box, phrase }, either of which may be null.
export function labelAt(sheet, { box, phrase }) {
  if (!phrase) return sheet?.boxes[box];
  return (box ? sheet?.boxes[box]?.phrases : sheet?.captions)?.[phrase];
}

export function patchAt({ box, phrase }, fields) {
  if (!box) return { captions: { [phrase]: fields } };
  return { boxes: { [box]: phrase ? { phrases: { [phrase]: fields } } : fields } };
}

// Every place that a person can step to. A box is one only if it has no phrase, or a verdict of its own.
export function placesOf(sheet) {
  const within = (box) => phrasesOf(sheet, box).map(([phrase]) => ({ box, phrase }));
  const ofBox = ([box, { opinion, phrases }]) => [
    ...(opinion || !Object.keys(phrases).length ? [{ box, phrase: null }] : []),
    ...within(box),
  ];
  return [...within(null), ...boxesOf(sheet).flatMap(ofBox)];
}

export const isTrouble = (verdict) => !state.data.unflagged.includes(verdict);

// Whether a model doubts it, and no person has decided.
export function isDoubted({ opinion, status }) {
  return Boolean(opinion) && isTrouble(opinion.verdict) && ["open", "proposed"].includes(status);
}

export function mostDoubtful(sheet, places = placesOf(sheet)) {
  const doubted = places.filter((place) => isDoubted(labelAt(sheet, place)));
  return doubted.sort((a, b) => labelAt(sheet, b).opinion.doubt - labelAt(sheet, a).opinion.doubt)[0];
}

// Tables round their boxes, and models' answers have been through 32-bit floats.
export function keyOfBox(sheet, box) {
  return boxesOf(sheet).find(([, each]) => each.box.every((value, i) => Math.abs(value - box[i]) < 0.1))?.[0];
}

// Sorts after the data's keys and after earlier ones, and no other tab makes the same.
export function newKey() {
  return `n${Date.now().toString(36)}${Math.random().toString(36).slice(2, 6)}`;
}
