// Asking for proposed boxes, and saying how far the page has learnt.

import { $, counted, setText } from "./dom.js";
import { upcoming } from "./filters.js";
import { question } from "./model.js";
import { tell, warn } from "./notices.js";
import { selectedBox } from "./selection.js";
import { boxesOf, proposalsOf } from "./sheet.js";
import { hasBoxes, isReady, on, set, state } from "./state.js";

const LOOKING = "Looking for objects";

let reportedError = "";

async function ask(fields) {
  const detail = await question(LOOKING, "propose", fields);
  if (detail?.others) set({ offered: detail.others });
  return detail;
}

export async function propose() {
  const detail = await ask({ asked: true });
  if (!detail) return;
  const count = proposalsOf(detail.sheet).length;
  if (!state.classes.some(Boolean)) tell("Name your classes first, or draw a box. Only those classes are proposed.");
  else tell(count ? `Proposed ${counted(count, "box", "boxes")}.` : "No other object of your classes is seen.");
}

export async function findSimilar() {
  const { category } = selectedBox();
  const detail = await question("Looking for more like it", "similar", { box: state.selection.box });
  const count = detail && proposalsOf(detail.sheet).filter(([, each]) => each.category === category).length;
  if (detail) tell(count ? `Proposed ${counted(count, "box", "boxes")} like it.` : "Nothing else looks like it.");
}

// Also for the next photo, so that its boxes are there when the person is.
async function proposeIfBare() {
  if (!isReady() || state.photo.fault || !hasBoxes() || state.sheet.status !== "open") return;
  if (!boxesOf(state.sheet).every(([, each]) => each.status === "proposed")) return;
  const { id } = state.photo;
  if (!(await ask({}))) return;
  const next = state.rows.get(upcoming());
  if (next && !next.boxes && state.classes.some(Boolean)) {
    question(LOOKING, "propose", { ahead: true }, { photo: next.id, isWanted: () => id === state.wanted });
  }
}

function showLearning() {
  const { photos, error } = state.learning;
  setText($("learnt"), photos ? `learnt from ${counted(photos, "photo")}` : "");
  if (error !== reportedError) warn(`The page can't learn from your photos. ${(reportedError = error)}`);
}

export function startProposals() {
  on("photo", () => set({ offered: [] }));
  on("photo models classes", proposeIfBare);
  on("learning", showLearning);
}
