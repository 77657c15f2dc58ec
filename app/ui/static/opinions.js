// Who made a label, and what a model and a person have said of it, in words.

import { fill, h, percent } from "./dom.js";
import { EDITED, MODEL_LABELLED, isDoubted, isTrouble } from "./sheet.js";

const WHY = {
  "fits no box": "Nothing in the photo seems to fit it.",
  "no rival": "There is no other object to mistake it for.",
  unchecked: "It has no class, or there is no other to mistake it for.",
  "shared phrase": "Another box got the same words.",
};

function reason({ verdict, chance, rival, rival_chance: rivalChance, category }) {
  if (category) return `The model sees ${category}.`;
  if (verdict in WHY || chance == null) return WHY[verdict];
  return `This box ${percent(chance)}${rival ? `, its rival ${percent(rivalChance)}` : ""}.`;
}

function badge(text, tone = "") {
  const element = h("span.badge", {}, text);
  element.dataset.tone = tone;
  return element;
}

export function showFacts(element, label, isBeingChecked) {
  const { source, status, opinion, where } = label;
  const hasPassed = opinion && !isTrouble(opinion.verdict) && opinion.verdict !== "not understood";
  const tone = isDoubted(label) ? "doubt" : hasPassed ? "good" : "";
  const decision = { proposed: "proposed", rejected: "rejected", accepted: source !== EDITED && "accepted" }[status];
  fill(
    element,
    isBeingChecked && badge("checking…"),
    opinion && badge(opinion.verdict, tone),
    decision && badge(decision, status === "accepted" ? "good" : ""),
    source === EDITED && badge("yours", "yours"),
    source === MODEL_LABELLED && badge(MODEL_LABELLED),
    h("span.reason", {}, [opinion && reason(opinion), where].filter(Boolean).join(" ")),
    opinion?.note && h("span.reason.reading", {}, opinion.note),
  );
}
