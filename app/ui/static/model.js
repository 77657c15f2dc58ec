// Questions for the models about the open photo.

import { warn } from "./notices.js";
import { saved } from "./outbox.js";
import { receive } from "./photo.js";
import { ask } from "./server.js";
import { hasModel, set, state } from "./state.js";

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

export const caption = () => question("Captioning", "caption");
export const describe = (boxes) => question("Describing", "describe", { boxes });
