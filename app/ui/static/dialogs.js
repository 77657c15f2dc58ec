// What the dialogs share.

import { counted, fill, h, number, setText } from "./dom.js";
import { saved } from "./outbox.js";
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

// Says which photos an export or training would take, beside a checkbox for the unreviewed ones.
export function showChoice(summary, checkbox) {
  const rows = [...state.rows.values()];
  const accepted = rows.filter(({ status }) => status === "accepted");
  const others = rows.filter(({ status, labelled }) => status === "open" && labelled).length;
  const boxes = accepted.reduce((sum, row) => sum + row.boxes, 0);
  setText(
    summary,
    `${counted(accepted.length, "accepted photo")}${boxes ? `, with ${counted(boxes, "box", "boxes")}` : ""}.`,
  );
  setText(checkbox.nextElementSibling, `Add the ${number(others)} labelled but not reviewed`);
  checkbox.parentElement.hidden = !others;
}

export function startDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.querySelector(".close").onclick = () => dialog.close();
    dialog.onclose = () => document.activeElement.blur();
  }
}
