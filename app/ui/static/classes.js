// The review's classes, their colours, and the buttons that give one to a box. The server keeps their order.

import { $, fill, h, setText, sync } from "./dom.js";
import { setClass } from "./edits.js";
import { saveOnLeaving } from "./fields.js";
import { changeClasses } from "./history.js";
import { catchUp } from "./news.js";
import { warn } from "./notices.js";
import { selectedBox } from "./selection.js";
import { ask } from "./server.js";
import { isReady, on, remember, remembered, set, state } from "./state.js";

// All light enough for black text. Yellow is kept for what a search finds, and red for a rival.
const COLOURS = [
  ...["#38c6f4", "#ff9f43", "#5ee08f", "#ea8cff", "#8fa8ff", "#c6e84f", "#ff8fbc", "#3fe0d0"],
  ...["#d9a066", "#b79cff", "#a8e6ff", "#ffc9a3", "#8fbf5a", "#f5c6f0", "#6fb3b8", "#c9c08a"],
];
const NO_CLASS = "#e6e9ef";
export const KEYED_CLASSES = 9;

let choosing = Promise.resolve();

export const colourOf = (name) => (name && COLOURS[state.classes.indexOf(name) % COLOURS.length]) || NO_CLASS;

// Each class with its slot.
export const classEntries = () => state.classes.map((name, slot) => [name, slot]).filter(([name]) => name);

// The class for the boxes that are drawn next. The server says how it is spelt if it has one like it.
export function drawWith(name) {
  if (name === state.drawingClass) return;
  set({ drawingClass: name });
  const choose = async () => {
    const spelt = await ask("choose_class", { name });
    if (state.drawingClass === name) set({ drawingClass: spelt });
    await catchUp();
  };
  choosing = choosing.then(choose).catch(() => {}); // A box that has the class brings it along when it is saved.
}

// The drawing class follows its class through a rename, and otherwise stays as this tab had it.
export function receiveClasses({ slots, drawing }) {
  if (JSON.stringify(slots) === JSON.stringify(state.classes)) return;
  const slot = state.classes.indexOf(state.drawingClass);
  const isFirstNews = !state.classes.length && !state.drawingClass;
  if (isFirstNews) {
    const choices = [remembered("drawingClass"), drawing, ...slots];
    set({ drawingClass: choices.find((name) => name && slots.includes(name)) ?? "" });
  } else if (slot >= 0 ? !slots.includes(state.drawingClass) : !state.drawingClass) {
    set({ drawingClass: slots[slot] ?? drawing });
  }
  set({ classes: slots });
}

export const addClasses = (names) => changeClasses("add_classes", { names }).catch(({ message }) => warn(message));

function create(name) {
  return h("button.chip", { onclick: () => isReady() && setClass(name) }, h("i.swatch"), h("span", {}, name), h("kbd"));
}

function draw() {
  const [current, entries] = [selectedBox()?.category ?? state.drawingClass, classEntries()];
  sync($("class-chips"), entries, create, (button, slot, name) => {
    button.ariaPressed = name === current;
    button.style.setProperty("--colour", colourOf(name));
    setText(button.lastChild, slot < KEYED_CLASSES ? String(slot + 1) : "");
  });
  sync(
    $("class-names"),
    entries,
    (value) => h("option", { value }),
    () => {},
  );
  $("new-classes").placeholder = entries.length ? "Add classes" : "Name your classes: fish, crab";
}

// What the model sees is offered as a class, and is proposed only once the person takes it.
function drawOffers() {
  const names = state.classes.some(Boolean) ? [] : state.offered;
  const offer = (name) => h("button.chip", { title: "Make it a class", onclick: () => addClasses(name) }, `+ ${name}`);
  fill($("offered"), names.length && [h("span.quiet", {}, "The model sees"), ...names.map(offer)]);
}

export function startClasses() {
  saveOnLeaving($("new-classes"), (names) => {
    $("new-classes").value = "";
    if (names) addClasses(names);
  });
  on("classes drawingClass selection sheet", draw);
  on("classes offered", drawOffers);
  on("drawingClass", () => remember("drawingClass", state.drawingClass));
  on("drawingClass selection", () =>
    $("class-chips").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" }),
  );
}
