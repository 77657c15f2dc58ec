// The data's classes, their colours, and the buttons that give one to a box.

import { $, h, setText, sync } from "./dom.js";
import { setClass } from "./edits.js";
import { selectedBox } from "./selection.js";
import { isReady, on, set, state } from "./state.js";

// All light enough for black text. Yellow is kept for what a search finds, and red for a rival.
const COLOURS = [
  ...["#38c6f4", "#ff9f43", "#5ee08f", "#ea8cff", "#8fa8ff", "#c6e84f", "#ff8fbc", "#3fe0d0"],
  ...["#d9a066", "#b79cff", "#a8e6ff", "#ffc9a3", "#8fbf5a", "#f5c6f0", "#6fb3b8", "#c9c08a"],
];
const NO_CLASS = "#e6e9ef";
export const KEYED_CLASSES = 9;

// In the order first met, so that no class changes its colour or its key.
const met = new Map();

export function colourOf(name) {
  const hash = () => [...name].reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 9973, 0);
  return name ? COLOURS[(met.get(name) ?? hash()) % COLOURS.length] : NO_CLASS;
}

function collect() {
  const used = new Set();
  for (const row of state.rows.values()) for (const name of row.classes) used.add(name);
  const names = new Set([...state.data.classes, ...[...used].sort(), state.drawingClass].filter(Boolean));
  for (const name of names) if (!met.has(name)) met.set(name, met.size);
  const classes = [...names].sort((a, b) => met.get(a) - met.get(b));
  if (JSON.stringify(classes) !== JSON.stringify(state.classes)) set({ classes });
}

function create(name) {
  const button = h(
    "button.chip",
    { onclick: () => isReady() && setClass(name) },
    h("i.swatch"),
    h("span", {}, name),
    h("kbd"),
  );
  button.style.setProperty("--colour", colourOf(name));
  return button;
}

function draw() {
  const current = selectedBox()?.category ?? state.drawingClass;
  const entries = state.classes.map((name, index) => [name, index]);
  sync($("class-chips"), entries, create, (button, index, name) => {
    button.ariaPressed = name === current;
    setText(button.lastChild, index < KEYED_CLASSES ? String(index + 1) : "");
  });
  sync(
    $("class-names"),
    entries,
    (value) => h("option", { value }),
    () => {},
  );
  $("classes").hidden = !entries.length;
}

export function startClasses() {
  on("rows drawingClass", collect);
  on("classes drawingClass selection sheet", draw);
  on("drawingClass selection", () =>
    $("class-chips").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" }),
  );
}
