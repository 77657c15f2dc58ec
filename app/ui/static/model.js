// Questions for the models about the open photo.

import { counted } from "./dom.js";
import { tell, warn } from "./notices.js";
import { saved } from "./outbox.js";
import { receive } from "./photo.js";
import { ask } from "./server.js";
import { boxesOf, proposalsOf } from "./sheet.js";
import { hasBoxes, hasModel, isReady, set, state } from "./state.js";

const LOOKING = "Looking for objects";

let queue = Promise.resolve();
const checksWaiting = new Set();

// One at a time, since a browser has few connections and saving must always get one.
// Resolves to the answer, or to undefined if there was none or the person has gone to another photo.
export function question(doing, action, fields = {}, { photo = state.photo.id, isWanted } = {}) {
  const answer = async () => {
    if (!(isWanted ? isWanted() : photo === state.wanted)) return undefined;
    set({ asking: { doing, photo, since: Date.now(), ...fields } });
    try {
      await saved();
      const content = await ask(action, { photo, ...fields });
      if (content.sheet) receive(content);
      return photo === state.wanted ? content : undefined;
    } catch (refusal) {
      warn(refusal.message);
    } finally {
      set({ asking: null });
    }
  };
  return (queue = queue.then(answer));
}

export function check({ box, phrase }) {
  const name = `${state.photo.id}/${box}/${phrase}`;
  if (!hasModel("refexp") || checksWaiting.has(name)) return;
  checksWaiting.add(name);
  question("Checking the phrase", "check", { box, phrase }, { isWanted: () => checksWaiting.delete(name) });
}

export async function propose() {
  const detail = await question(LOOKING, "propose", { asked: true });
  const count = detail && proposalsOf(detail.sheet).length;
  if (detail) tell(count ? `Proposed ${counted(count, "box", "boxes")}.` : "The model sees no object without a box.");
}

// Also for the next photo, so that its boxes are there when the person is.
export async function proposeIfBare() {
  if (!isReady() || state.photo.fault || !hasBoxes() || !hasModel("refexp") || state.sheet.status !== "open") return;
  if (!boxesOf(state.sheet).every(([, each]) => each.status === "proposed")) return;
  const { id } = state.photo;
  if (!(await question(LOOKING, "propose"))) return;
  const next = state.rows.get(state.shown[state.shown.indexOf(id) + 1]);
  if (next?.status === "open" && !next.boxes) {
    question(LOOKING, "propose", {}, { photo: next.id, isWanted: () => id === state.wanted });
  }
}

export const caption = () => question("Captioning", "caption");
export const describe = (box) => question("Describing the box", "describe", { box });
