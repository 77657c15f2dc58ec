// Making a change, and undoing it. This tab's changes to all photos, and to the classes, are in one history.
//
// A step holds what takes it back. What takes that back in turn is worked out only then, so that it also
// restores whatever another tab added in between.

import { catchUp } from "./news.js";
import { warn } from "./notices.js";
import { saved, send } from "./outbox.js";
import { difference, merged } from "./patches.js";
import { open, receive, reload } from "./photo.js";
import { select } from "./selection.js";
import { ask } from "./server.js";
import { labelAt } from "./sheet.js";
import { changed, state } from "./state.js";

let replaying = Promise.resolve();

// Changes in a row with the same `run` are undone as one. Returns whether anything changed.
export function change(wanted, run = null) {
  const [photo, before] = [state.photo.id, state.sheet];
  const after = merged(before, wanted);
  const patch = difference(before, after);
  if (!patch) return false;
  const { done, undone } = state.history;
  const start = run && done.at(-1)?.run === run && !undone.length ? done.pop() : null;
  const back = difference(after, start ? merged(before, start.back) : before);
  record(back && { photo, run, back, selection: state.selection });
  apply(photo, patch);
  return true;
}

// The server makes such a change, and answers with a number by which it can revert it.
export async function changeClasses(action, fields) {
  record({ number: await askForAll(action, fields) });
}

async function askForAll(action, fields) {
  await saved();
  const number = await ask(action, fields);
  await catchUp();
  return number;
}

function record(step) {
  if (step) state.history.done.push(step);
  state.history.undone.length = 0;
  changed("history");
}

function apply(photo, patch) {
  send(photo, patch);
  receive();
}

async function takeBack(step) {
  if (!step.photo) return void (step.number = await askForAll("revert", { number: step.number }));
  await open(step.photo);
  if (!state.unsaved) await reload();
  if (state.photo.id !== step.photo) throw new Error("Its photo is not open.");
  const patch = step.back;
  step.back = difference(merged(state.sheet, patch), state.sheet) ?? {};
  apply(step.photo, patch);
  if (labelAt(state.sheet, step.selection)) select(step.selection);
}

function replay(from, to) {
  const next = async () => {
    const step = from.at(-1);
    if (!step) return;
    await takeBack(step);
    if (from.includes(step)) to.push(...from.splice(from.indexOf(step), 1));
    changed("history");
  };
  return (replaying = replaying.then(next).catch(({ message }) => warn(`That was not taken back. ${message}`)));
}

export const undo = () => replay(state.history.done, state.history.undone);
export const redo = () => replay(state.history.undone, state.history.done);
