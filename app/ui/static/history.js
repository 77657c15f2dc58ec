// Making a change, and undoing it. This tab's changes to all photos are in one history.

import { send } from "./outbox.js";
import { difference, merged } from "./patches.js";
import { open, receive } from "./photo.js";
import { select } from "./selection.js";
import { labelAt } from "./sheet.js";
import { changed, isReady, state } from "./state.js";

// Changes in a row with the same `run` are undone as one. Returns whether anything changed.
export function change(wanted, run = null) {
  const [photo, before] = [state.photo.id, state.sheet];
  const after = merged(before, wanted);
  const patch = difference(before, after);
  if (!patch) return false;
  const { done, undone } = state.history;
  const start = run && done.at(-1)?.run === run && !undone.length ? done.pop() : null;
  const origin = start ? merged(before, start.undo) : before;
  const [redo, undo] = [difference(origin, after), difference(after, origin)];
  if (redo) done.push({ photo, run, redo, undo, selection: state.selection });
  undone.length = 0;
  apply(photo, patch);
  return true;
}

function apply(photo, patch) {
  send(photo, patch);
  receive();
  changed("history");
}

async function replay(from, to, direction) {
  const entry = from.pop();
  to.push(entry);
  await open(entry.photo);
  apply(entry.photo, entry[direction]);
  if (isReady() && state.photo.id === entry.photo && labelAt(state.sheet, entry.selection)) select(entry.selection);
}

export const undo = () => replay(state.history.done, state.history.undone, "undo");
export const redo = () => replay(state.history.undone, state.history.done, "redo");
