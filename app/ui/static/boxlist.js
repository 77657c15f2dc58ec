// The list of the open photo's boxes.

import { colourOf } from "./classes.js";
import { $, fromTemplate, looksDifferent, number, setText, sync } from "./dom.js";
import { select, toggleBox } from "./selection.js";
import { boxesOf, isDoubted, lacksClass, phrasesOf } from "./sheet.js";
import { on, set, state } from "./state.js";

function create(key) {
  return Object.assign(fromTemplate("box-row"), {
    onclick: ({ shiftKey, ctrlKey, metaKey }) =>
      shiftKey || ctrlKey || metaKey ? toggleBox(key) : select({ box: key }),
    onpointerenter: () => set({ hovered: key }),
    onpointerleave: () => set({ hovered: null }),
  });
}

function update(row, box, key) {
  const phrases = phrasesOf(state.sheet, key).map(([, each]) => each);
  const doubted = box.status !== "rejected" && [box, ...phrases].find(isDoubted);
  const said = (doubted?.text ? doubted : phrases.find(({ status }) => status !== "rejected"))?.text ?? "";
  const isSelected = key === state.selection.box || state.selection.others.includes(key);
  const colour = colourOf(box.category);
  const trouble = lacksClass(box) ? "needs a class" : doubted?.opinion?.verdict;
  if (!looksDifferent(row, isSelected, colour, box.status, box.category, said, trouble)) return;
  const [, name, text, mark] = row.children;
  row.ariaSelected = isSelected;
  row.dataset.status = box.status;
  row.style.setProperty("--colour", colour);
  setText(name, box.category || (said ? "" : "No class"));
  setText(text, said);
  setText(mark, trouble ?? (["proposed", "rejected"].includes(box.status) ? box.status : ""));
  mark.dataset.tone = trouble ? "doubt" : "";
}

function draw() {
  const boxes = boxesOf(state.sheet);
  sync($("box-list"), boxes, create, update);
  setText($("box-count"), number(boxes.length));
}

export function startBoxList() {
  on("sheet selection classes", draw);
  on("selection", () => $("box-list").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" }));
}
