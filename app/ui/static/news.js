// Hearing what has changed on the server: other tabs' work, the classes, the models, and training.

import { receiveClasses } from "./classes.js";
import { pause } from "./dom.js";
import { warn } from "./notices.js";
import { receiveRows, refresh } from "./photo.js";
import { ask } from "./server.js";
import { set, state } from "./state.js";

const EVERY_MS = 1000;
const RENEWED = [
  "The review's folder had been deleted, so your labels were saved again. Dropped photos and trained models are gone.",
  "To start afresh, stop deixis before you delete it.",
];

let revision = -1;
let renewals = Infinity;
let latest = Promise.resolve();

// In turn, so that an old answer never overtakes a new one.
export const catchUp = () => (latest = latest.then(hear));

async function hear() {
  try {
    const news = await ask("news", { revision });
    revision = news.revision;
    receiveRows(news.rows);
    receiveClasses(news.classes);
    refresh();
    if (news.renewals > renewals) warn(...RENEWED);
    renewals = news.renewals;
    for (const part of ["models", "learning", "training"]) {
      if (JSON.stringify(news[part]) !== JSON.stringify(state[part])) set({ [part]: news[part] });
    }
    if (state.fault && !state.unsaved) set({ fault: null });
  } catch (refusal) {
    set({ fault: refusal });
  }
}

export async function keepUp() {
  document.addEventListener("visibilitychange", catchUp);
  for (;;) {
    await pause(EVERY_MS);
    if (!document.hidden) await catchUp();
  }
}
