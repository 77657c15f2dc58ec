// What the page knows, and who hears when a part of it changes. A topic is the name of a part.

export const state = {
  data: null, // What stays the same while the server runs.
  rows: new Map(), // A summary of each photo, by id.
  shown: [], // The ids in the strip, in order.
  wanted: null, // The id of the photo that is open, or being opened.
  photo: null, // Its id, name, size, picture and `given` sheet, once they have come.
  sheet: null, // Its labels, with the changes that are on their way to the disk.
  selection: { box: null, phrase: null, others: [] }, // `others` are more boxes, when several are selected.
  hovered: null, // A box's key.
  dragged: null, // The key and place of a box in mid-drag. A new one has no key.
  view: { scale: 1, x: 0, y: 0 },
  isBare: false, // The boxes are hidden.
  masks: {}, // The open photo's, by their regions' ids.
  showsMasks: true,
  classes: [], // By slot, with null for one that was removed.
  offered: [], // What the model sees in the open photo, beyond those.
  drawingClass: "",
  history: { done: [], undone: [] },
  unsaved: 0,
  fault: null, // Why the server can't be reached, or can't save.
  typing: false,
  asking: null, // What a model is doing, and since when.
  answer: null, // Where a phrase was found in this photo.
  caption: null, // One that is shown and not kept, and its photo's id.
  search: null,
  models: { tasks: {}, trained: [] },
  learning: { photos: 0, next: [], error: "" },
  training: { state: "idle" },
};

const listeners = [];
const stale = new Set();

export function on(topics, listener) {
  listeners.push([topics.split(" "), listener]);
}

// Listeners run once for all that one event changes.
export function changed(...topics) {
  if (!stale.size) queueMicrotask(render);
  for (const topic of topics) stale.add(topic);
}

export function set(parts) {
  Object.assign(state, parts);
  changed(...Object.keys(parts));
}

export function render() {
  const now = new Set(stale);
  stale.clear();
  for (const [topics, listener] of listeners) if (topics.some((topic) => now.has(topic))) listener();
}

export const isReady = () => state.photo !== null && state.photo.id === state.wanted;
export const hasBoxes = () => state.data.kind === "boxes";
export const hasModel = (task) => task in state.models.tasks;

// Values that outlast a reload of this tab, apart from those of other data on the same port.
export const remembered = (name) => JSON.parse(sessionStorage.getItem(`${state.data.id}/${name}`));
export const remember = (name, value) => sessionStorage.setItem(`${state.data.id}/${name}`, JSON.stringify(value));
