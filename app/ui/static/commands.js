// Everything that a key or a button does. The list of keys and the buttons' hints are made from this table.

import { showAbout } from "./about.js";
import { KEYED_CLASSES } from "./classes.js";
import { $ } from "./dom.js";
import { addPhrase, editClass, editPhrase, editPlace, focusClassIfNone } from "./editor.js";
import * as edits from "./edits.js";
import { showExport } from "./exporting.js";
import { go, goOn } from "./filters.js";
import { redo, undo } from "./history.js";
import { dismiss, tell } from "./notices.js";
import { cancelDrag } from "./pointer.js";
import { findSimilar, propose } from "./proposals.js";
import { showClasses } from "./reclassing.js";
import { endSearch, toggleSearch } from "./search.js";
import { select, selectBoxes, selectedBox, selectedLabel, step } from "./selection.js";
import { boxesOf, lacksClass, proposalsOf } from "./sheet.js";
import { hasBoxes, hasModel, isReady, set, state } from "./state.js";
import { showTeaching } from "./teaching.js";
import { showTraining } from "./training.js";
import { centre, fit, onPhoto, pan, zoom, zoomTo } from "./view.js";
import { canWrite, describeAll, write, writeCaption } from "./writing.js";

const WAYS = [
  [-1, 0],
  [0, -1],
  [0, 1],
  [1, 0],
];
const ARROWS = ["←", "↑", "↓", "→"];
const PAN_PIXELS = 80;

const always = () => true;
const onPhotoOfBoxes = () => isReady() && hasBoxes();
const onBox = () => isReady() && selectedBox();
const onLabel = () => isReady() && selectedLabel();
const onPhrases = () => isReady() && (selectedBox() || !hasBoxes());
const hasPhotos = () => state.rows.size;
const canGo = (direction) => () => state.shown[state.shown.indexOf(state.wanted) + direction];

function finishPhoto(status) {
  const [unclassed] = (status === "accepted" && boxesOf(state.sheet).find(([, each]) => lacksClass(each))) || [];
  if (unclassed) {
    select({ box: unclassed });
    tell("This box has no class. Give it one, or delete it.");
    return editClass();
  }
  edits.decidePhoto(status);
  goOn();
}

function addBoxAtCentre() {
  const [[x, y], side] = [onPhoto(centre()), 80 / state.view.scale];
  if (edits.addBox([x - side / 2, y - side / 2, side, side].map(Math.round))) focusClassIfNone();
}

function stepBack() {
  if (cancelDrag()) return;
  dismiss();
  if (state.answer) set({ answer: null });
  else if (selectedLabel()) select({ box: null });
}

function focusSearch() {
  $("phrase").focus();
  $("phrase").select();
}

// `run` gets the index of the key that was pressed. `shown` stands for the keys where they are too many to list.
export const COMMANDS = {
  Photos: {
    accept: {
      keys: ["Enter"],
      title: "Accept the photo, and go on",
      when: isReady,
      run: () => finishPhoto("accepted"),
    },
    reject: { keys: ["X"], title: "Reject the photo, and go on", when: isReady, run: () => finishPhoto("rejected") },
    reopen: { keys: ["U"], title: "Mark it as not reviewed", when: isReady, run: () => edits.decidePhoto("open") },
    previous: { keys: ["←"], title: "Previous photo", when: canGo(-1), run: () => go(-1), repeats: true },
    next: { keys: ["→"], title: "Next photo", when: canGo(1), run: () => go(1), repeats: true },
    undo: { keys: ["Ctrl+Z"], title: "Undo", when: () => state.history.done.length, run: undo },
    redo: { keys: ["Ctrl+Shift+Z", "Ctrl+Y"], title: "Redo", when: () => state.history.undone.length, run: redo },
    startOver: { keys: ["Shift+U"], title: "Start this photo over", when: isReady, run: edits.startOver },
    filter: { keys: ["F"], title: "Filter the photos", when: hasPhotos, run: () => $("filter-status").focus() },
    add: { keys: ["O"], title: "Add photos", when: always, run: () => $("photo-files").click() },
  },
  Boxes: {
    step: {
      keys: ["↑", "↓"],
      title: "Previous or next box or phrase",
      when: isReady,
      run: (i) => step(i ? 1 : -1),
      repeats: true,
    },
    box: { keys: ["B"], title: "Add a box", when: onPhotoOfBoxes, run: addBoxAtCentre },
    move: {
      keys: ARROWS.map((arrow) => `Shift+${arrow}`),
      shown: ["Shift+arrows"],
      title: "Move the box",
      when: onBox,
      run: (i) => edits.nudge(WAYS[i], false),
      repeats: true,
    },
    resize: {
      keys: ARROWS.map((arrow) => `Alt+Shift+${arrow}`),
      shown: ["Alt+Shift+arrows"],
      title: "Resize it",
      when: onBox,
      run: (i) => edits.nudge(WAYS[i], true),
      repeats: true,
    },
    place: { keys: ["G"], title: "Type its place", when: onBox, run: editPlace },
    all: {
      keys: ["Ctrl+A"],
      title: "Select all the boxes",
      when: onPhotoOfBoxes,
      run: () => selectBoxes(boxesOf(state.sheet).map(([key]) => key)),
    },
    remove: {
      keys: ["Delete", "Backspace"],
      shown: ["Delete"],
      title: "Delete the phrase, or else the box",
      when: onLabel,
      run: edits.remove,
    },
    removeBoxes: {
      keys: ["Shift+Delete", "Shift+Backspace"],
      shown: ["Shift+Delete"],
      title: "Delete the box with its phrases",
      when: onBox,
      run: edits.removeBoxes,
    },
    class: { keys: ["C"], title: "Type its class", when: onBox, run: editClass },
    numbered: {
      keys: Array.from({ length: KEYED_CLASSES }, (_, i) => String(i + 1)),
      shown: [`1–${KEYED_CLASSES}`],
      title: "Choose a class",
      when: onPhotoOfBoxes,
      run: (i) => state.classes[i] && edits.setClass(state.classes[i]),
    },
    propose: { keys: ["P"], title: "Propose boxes of your classes", when: onPhotoOfBoxes, run: propose },
    similar: { keys: ["M"], title: "Find more like this box", when: onBox, run: findSimilar },
    dropProposals: {
      keys: ["Shift+P"],
      title: "Delete the proposed boxes",
      when: () => isReady() && proposalsOf(state.sheet).length,
      run: edits.removeProposals,
    },
  },
  "Phrases and verdicts": {
    edit: { keys: ["E"], title: "Edit the phrase", when: onPhrases, run: editPhrase },
    phrase: { keys: ["N"], title: "Add a phrase", when: onPhrases, run: addPhrase },
    write: {
      keys: ["W"],
      title: "Have the model write one, or a caption",
      when: () => isReady() && canWrite(),
      run: write,
    },
    describeAll: {
      keys: ["D"],
      title: "Describe all the boxes without a phrase",
      when: () => onPhotoOfBoxes() && hasModel("refexp") && boxesOf(state.sheet).length,
      run: describeAll,
    },
    caption: { keys: ["T"], title: "Caption the photo", when: () => isReady() && hasModel("caption"), run: writeCaption },
    keep: { keys: ["A"], title: "Accept the phrase or box", when: onLabel, run: () => edits.decide("accepted") },
    drop: { keys: ["R"], title: "Reject it", when: onLabel, run: () => edits.decide("rejected") },
    take: {
      keys: ["S"],
      title: "Take the model's suggestion",
      when: () => onLabel() && edits.suggestion(),
      run: () => edits.suggestion().take(),
    },
    find: { keys: ["/"], title: "Find by a phrase", when: hasPhotos, run: focusSearch },
    toggleSearch: {
      keys: ["Shift+S"],
      title: "Stop the search, or go on",
      when: () => state.search,
      run: toggleSearch,
    },
    endSearch: { keys: ["Shift+X"], title: "End the search", when: () => state.search, run: endSearch },
    back: { keys: ["Escape"], title: "Cancel, or select nothing", when: always, run: stepBack },
  },
  View: {
    zoomIn: { keys: ["+", "="], shown: ["+"], title: "Zoom in", when: isReady, run: () => zoom(1.4), repeats: true },
    zoomOut: { keys: ["-"], title: "Zoom out", when: isReady, run: () => zoom(1 / 1.4), repeats: true },
    fit: { keys: ["0"], title: "Show the whole photo", when: isReady, run: fit },
    zoomTo: { keys: ["Z"], title: "Zoom to the box", when: onBox, run: () => zoomTo(selectedBox().box) },
    pan: {
      keys: ["J", "I", "K", "L"],
      title: "Pan left, up, down, right",
      when: isReady,
      run: (i) => pan(...WAYS[i].map((way) => -PAN_PIXELS * way)),
      repeats: true,
    },
    hide: {
      keys: ["H"],
      title: "Hide or show the boxes",
      when: onPhotoOfBoxes,
      run: () => set({ isBare: !state.isBare }),
    },
    masks: {
      keys: ["Shift+H"],
      title: "Hide or show the masks",
      when: () => state.data.has_masks,
      run: () => set({ showsMasks: !state.showsMasks }),
    },
  },
  "The whole set": {
    addClasses: { keys: ["Shift+A"], title: "Add classes", when: onPhotoOfBoxes, run: () => $("new-classes").focus() },
    classes: {
      keys: ["Shift+C"],
      title: "Rename, merge or remove classes",
      when: () => state.classes.some(Boolean),
      run: showClasses,
    },
    export: { keys: ["Shift+E"], title: "Export", when: hasPhotos, run: showExport },
    train: { keys: ["Shift+T"], title: "Train", when: hasPhotos, run: showTraining },
    teach: { keys: ["Shift+W"], title: "Teach a word", when: always, run: showTeaching },
    about: { keys: ["Shift+D"], title: "About the data", when: always, run: showAbout },
    keys: { keys: ["?"], title: "Show the keys", when: always, run: () => $("keys").showModal() },
  },
};
