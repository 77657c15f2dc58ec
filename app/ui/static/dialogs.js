// What the dialogs share.

import { counted, fill, h, number, setText } from "./dom.js";
import { saved } from "./outbox.js";
import { ask } from "./server.js";
import { state } from "./state.js";

// The first line is the outcome, and the rest are notes.
export function report(element, lines, cautions = []) {
  fill(
    element,
    lines.filter(Boolean).map((line) => h("p", {}, line)),
    cautions.map((line) => h("p.caution", {}, line)),
  );
}

export function reportFailure(element, message) {
  fill(element, h("p.failure", { role: "alert" }, message));
}

// Runs `work` when the form is sent, once all changes are saved, with progress or its failure in `element`.
export function onSubmit(form, element, doing, work) {
  const button = form.querySelector("[type=submit]");
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = true;
    fill(element, h("p", {}, `${doing}…`), h("progress", { ariaLabel: doing }));
    try {
      await saved();
      await work();
    } catch (refusal) {
      reportFailure(element, refusal.message);
    }
    button.ariaDisabled = null;
  };
}

export function boxesByClass(rows) {
  const counts = new Map();
  for (const [name, count] of rows.flatMap((row) => row.classes)) counts.set(name, (counts.get(name) ?? 0) + count);
  return counts;
}

// Says which photos and classes an export or training would take, beside a checkbox for the unreviewed photos.
export function showChoice(form) {
  const [rows, checkbox] = [[...state.rows.values()], form.querySelector(".check input")];
  const accepted = rows.filter(({ status }) => status === "accepted");
  const others = rows.filter(({ status, labelled }) => status === "open" && labelled);
  const taken = [...accepted, ...(checkbox.checked ? others : [])].filter(({ unclassed }) => !unclassed);
  const boxes = taken.reduce((sum, row) => sum + row.boxes, 0);
  const photos = counted(taken.length, checkbox.checked ? "photo" : "accepted photo");
  setText(form.querySelector("strong"), `${photos}${boxes ? `, with ${counted(boxes, "box", "boxes")}` : ""}.`);
  const classes = [...boxesByClass(taken)].sort(([, a], [, b]) => b - a);
  fill(
    form.querySelector(".class-counts"),
    classes.map(([name, count]) => h("li.chip", {}, h("span", {}, name || "No class"), h("b", {}, number(count)))),
  );
  setText(checkbox.nextElementSibling, `Add the ${number(others.length)} labelled but not reviewed`);
  checkbox.parentElement.hidden = !others.length;
  checkbox.onchange = () => showChoice(form);
  const unreviewed = checkbox.checked;
  const show = (lines) => unreviewed === checkbox.checked && setText(form.querySelector(".left-out"), lines.join(" "));
  ask("left_out", { unreviewed }).then(show, () => {});
}

export function startDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.querySelector(".close").onclick = () => dialog.close();
    dialog.addEventListener("close", () => document.activeElement.blur());
  }
}
