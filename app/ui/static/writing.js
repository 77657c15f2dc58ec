// Having a model write: a phrase for the selected box, or a caption.

import { setPhrase } from "./edits.js";
import { caption, describe } from "./model.js";
import { tell } from "./notices.js";
import { select } from "./selection.js";
import { MODEL_LABELLED, phrasesOf } from "./sheet.js";
import { hasBoxes, hasModel, set, state } from "./state.js";

export const canWrite = () => hasModel(state.selection.box ? "refexp" : "caption");

// A data set of boxes has no place for a caption, so there it is only shown.
export async function write() {
  const { box } = state.selection;
  if (!box && hasBoxes()) return showCaption();
  const text = box ? (await describe(box))?.text : await caption();
  if (text === "") tell("The model has nothing to say about it.");
  if (!text || (box && !(box in state.sheet.boxes))) return;
  const [same] = phrasesOf(state.sheet, box).find(([, each]) => each.text === text) ?? [];
  if (same) select({ box, phrase: same });
  else setPhrase({ box }, text, { source: MODEL_LABELLED, status: "proposed" });
}

async function showCaption() {
  const text = await caption();
  if (text !== undefined)
    set({ caption: { photo: state.photo.id, text: text || "The model sees nothing to caption." } });
}

// With no data set open, the page is for trying the models, and so every photo is captioned.
export function captionIfTrying() {
  if (!state.data.data && state.photo && !state.photo.fault && hasModel("caption")) showCaption();
}
