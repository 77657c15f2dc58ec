// Changes on their way to the disk. They go in order, and wait out a reload, a restart or a full disk.

import { pause } from "./dom.js";
import { warn } from "./notices.js";
import { merged } from "./patches.js";
import { ask } from "./server.js";
import { remember, remembered, set } from "./state.js";

const RETRY_MS = 1000;

let waiting = [];
let sending = null;
let hear;

// `listener(detail)` gets each saved photo, and nothing after a change that was refused.
export function startOutbox(listener) {
  hear = listener;
  waiting = remembered("outbox") ?? [];
  flush();
}

export function send(photo, patch) {
  waiting.push({ photo, patch });
  flush();
}

// Resolves once all that has been sent is on disk.
export const saved = () => sending;

export function withUnsaved(photo, sheet) {
  const result = waiting.reduce((each, change) => (change.photo === photo ? merged(each, change.patch) : each), sheet);
  // A change to a box that another tab has deleted leaves half a box, until it is refused.
  const boxes = Object.entries(result.boxes).filter(([, each]) => each.box && each.phrases);
  return { ...result, boxes: Object.fromEntries(boxes) };
}

function flush() {
  note();
  if (waiting.length) sending ??= sendAll();
}

function note() {
  set({ unsaved: waiting.length });
  remember("outbox", waiting);
}

async function sendAll() {
  while (waiting.length) {
    let detail;
    try {
      detail = await ask("change", waiting[0]);
    } catch (refusal) {
      if (refusal.isPassing) {
        set({ fault: refusal });
        await pause(RETRY_MS);
        continue;
      }
      warn(`That change was not saved. ${refusal.message}`);
    }
    waiting.shift();
    set({ fault: null });
    note();
    hear(detail);
  }
  sending = null;
}
