// Having a model write: phrases for boxes, or a caption. What it writes is only proposed.

import { counted } from "./dom.js";
import { setPhrase } from "./edits.js";
import { change } from "./history.js";
import { caption, check, describe } from "./model.js";
import { tell } from "./notices.js";
import { select, selectedKeys } from "./selection.js";
import { MODEL_LABELLED, boxesOf, newKey, phrasesOf } from "./sheet.js";
import { hasBoxes, hasModel, set, state } from "./state.js";

const PROPOSED = { source: MODEL_LABELLED, status: "proposed" };

export const canWrite = () => hasModel(state.selection.box ? "refexp" : "caption");
export const write = () => (state.selection.box ? describeBoxes(selectedKeys()) : writeCaption());

export function describeAll() {
  const lacking = ([, { status, phrases }]) => status !== "rejected" && !Object.keys(phrases).length;
  const keys = boxesOf(state.sheet).filter(lacking);
  if (keys.length) describeBoxes(keys.map(([key]) => key));
  else tell("Every box has a phrase already.");
}

const keyOfText = (box, text) => phrasesOf(state.sheet, box).find(([, each]) => each.text === text)?.[0];

async function describeBoxes(keys) {
  const texts = await describe(keys);
  if (!texts) return;
  const said = Object.entries(texts).filter(([box, text]) => text && box in state.sheet.boxes);
  const fresh = said.filter(([box, text]) => !keyOfText(box, text));
  const added = (text) => ({ phrases: { [newKey()]: { text, ...PROPOSED } } });
  change({ boxes: Object.fromEntries(fresh.map(([box, text]) => [box, added(text)])) });
  if (!said.length) tell("The model has nothing to say about it.");
  else if (keys.length > 1) tell(`Proposed ${counted(fresh.length, "phrase")}. Accept each with A.`);
  for (const [box, text] of said) {
    const place = { box, phrase: keyOfText(box, text) };
    if (keys.length === 1 && !state.typing) select(place);
    if (fresh.some(([each]) => each === box)) check(place);
  }
}

// A data set of boxes has no place for a caption, so there it is only shown.
export async function writeCaption() {
  const text = await caption();
  if (text === undefined) return;
  if (hasBoxes()) set({ caption: { photo: state.photo.id, text: text || "The model sees nothing to caption." } });
  else if (!text) tell("The model has nothing to say about it.");
  else if (keyOfText(null, text)) select({ box: null, phrase: keyOfText(null, text) });
  else setPhrase({ box: null }, text, PROPOSED);
}

// With no data set open, the page is for trying the models, and so every photo is captioned.
export function captionIfTrying() {
  if (!state.data.data && state.photo && !state.photo.fault && hasModel("caption")) writeCaption();
}
