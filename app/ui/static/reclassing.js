// The dialog that renames, merges and removes classes across the whole set.

import { classEntries, colourOf } from "./classes.js";
import { boxesByClass, report, reportFailure } from "./dialogs.js";
import { $, counted, fromTemplate, h, setText, setValue, sync } from "./dom.js";
import { saveOnLeaving } from "./fields.js";
import { changeClasses, undo } from "./history.js";
import { on, state } from "./state.js";

export function showClasses() {
  report($("reclassed"), []);
  draw();
  $("reclassing").showModal();
}

async function reclass(action, fields, outcome) {
  report($("reclassed"), ["Changing every photo…"]);
  try {
    await changeClasses(action, fields);
  } catch (refusal) {
    return reportFailure($("reclassed"), refusal.message);
  }
  const onclick = () => undo().then(() => report($("reclassed"), ["Undone."]));
  report($("reclassed"), [outcome()]);
  $("reclassed").append(h("button", { onclick }, "Undo"));
}

function create(key) {
  const [row, slot] = [fromTemplate("class-row"), Number(key)];
  saveOnLeaving(row.querySelector("input"), (typed) => {
    const name = state.classes[slot];
    const outcome = () => (state.classes[slot] ? `Renamed “${name}” to “${typed}”.` : `Merged “${name}” into “${typed}”.`);
    if (typed !== name) reclass("rename_class", { name, new: typed }, outcome);
  });
  row.querySelector("button").onclick = ({ detail: clicks }) => {
    const [name, boxes] = [state.classes[slot], row.querySelector(".quiet").textContent];
    // The second half of a double click would fall on the next class.
    if (clicks < 2) reclass("remove_class", { name }, () => `Removed “${name}” and its ${boxes}.`);
  };
  return row;
}

function draw() {
  const counts = boxesByClass([...state.rows.values()]);
  const entries = classEntries().map(([name, slot]) => [String(slot), name]);
  sync($("class-rows"), entries, create, (row, name) => {
    row.style.setProperty("--colour", colourOf(name));
    setValue(row.querySelector("input"), name);
    setText(row.querySelector(".quiet"), counted(counts.get(name) ?? 0, "box", "boxes"));
    row.querySelector("button").ariaLabel = `Remove ${name}`;
  });
}

export function startReclassing() {
  on("classes rows fields", () => $("reclassing").open && draw());
}
