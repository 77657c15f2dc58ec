// The selected box's class, place and phrases, or else the photo's captions.

import { $, fromTemplate, setText, setValue, sync } from "./dom.js";
import { placeBox, setClass, setPhrase, suggestion } from "./edits.js";
import { saveOnLeaving } from "./fields.js";
import { warn } from "./notices.js";
import { showFacts } from "./opinions.js";
import { select, selectedBox, selectedKeys, selectedLabel } from "./selection.js";
import { phrasesOf, placesOf } from "./sheet.js";
import { hasBoxes, on, render, state } from "./state.js";

const numberFields = () => [...$("box-place").querySelectorAll("input")];

function createPhrase(_, { box, phrase }) {
  const place = { box, phrase };
  const row = fromTemplate("phrase-row");
  const field = saveOnLeaving(row.querySelector("textarea"), (text) => setPhrase(place, text));
  field.onfocus = row.onclick = () => row.isConnected && select(place);
  row.querySelector(".remove").onclick = (event) => {
    event.stopPropagation();
    setPhrase(place, "");
  };
  return row;
}

function updatePhrase(row, { box, phrase, label }) {
  row.ariaCurrent = phrase === state.selection.phrase;
  row.dataset.status = label.status;
  setValue(row.querySelector("textarea"), label.text);
  const { asking, photo } = state;
  showFacts(
    row.querySelector(".facts"),
    label,
    asking?.photo === photo.id && asking.box === box && asking.phrase === phrase,
  );
}

function draw() {
  if (!state.photo) return;
  const [{ box: key, phrase }, box] = [state.selection, selectedBox()];
  const hasPhrases = placesOf(state.sheet).some((place) => place.phrase);
  $("editor").parentElement.classList.toggle("with-phrases", hasPhrases);
  $("box-editor").hidden = !box;
  const several = selectedKeys().length > 1 && `These ${selectedKeys().length} boxes`;
  $("phrases").hidden = several || (!box && hasBoxes());
  $("guide").hidden = Boolean(box) || !hasBoxes();
  $("box-place").hidden = $("box-facts").hidden = several;
  if (box) {
    const isOfOneClass = selectedKeys().every((each) => state.sheet.boxes[each].category === box.category);
    setValue($("box-class"), isOfOneClass ? box.category : "");
    numberFields().forEach((field, i) => setValue(field, Math.round(10 * box.box[i]) / 10));
    showFacts($("box-facts"), box);
  }
  const phrases = $("phrases").hidden ? [] : phrasesOf(state.sheet, key);
  const entries = phrases.map(([each, label]) => [
    `${state.photo.id}/${key}/${each}`,
    { box: key, phrase: each, label },
  ]);
  sync($("phrase-list"), entries, createPhrase, updatePhrase);
  setValue($("new-phrase"), "");
  $("decision").hidden = !selectedLabel();
  setText($("decision-about"), phrase ? (key ? "This phrase" : "This caption") : several || "This box");
  $("suggestion").hidden = !suggestion();
  setText($("suggestion-words"), suggestion()?.words ?? "");
}

function placeByNumbers() {
  const place = numberFields().map(({ value }) => (value.trim() ? Number(value.replace(",", ".")) : NaN));
  if (!place.every(Number.isFinite) || !placeBox(state.selection.box, place)) {
    warn(`Give x, y, width and height in pixels, within ${state.photo.width} × ${state.photo.height}.`);
  }
}

function edit(field, selectsAll) {
  field.focus();
  field.setSelectionRange(selectsAll ? 0 : field.value.length, field.value.length);
}

export function editClass() {
  render();
  edit($("box-class"), true);
}

export function focusClassIfNone() {
  if (!selectedBox().category) editClass();
}

export const editPlace = () => edit(numberFields()[0], true);
export const addPhrase = () => $("new-phrase").focus();

export function editPhrase() {
  const field =
    $("phrase-list").querySelector("[aria-current=true] textarea") ?? $("phrase-list").querySelector("textarea");
  edit(field ?? $("new-phrase"));
}

export function startEditor() {
  saveOnLeaving($("box-class"), setClass);
  saveOnLeaving($("new-phrase"), (text) => setPhrase({ box: state.selection.box }, text));
  for (const field of numberFields()) saveOnLeaving(field, placeByNumbers);
  if (!hasBoxes()) {
    setText($("phrases-title"), "Captions");
    $("new-phrase").placeholder = $("new-phrase").ariaLabel = "Add a caption";
  }
  on("sheet selection asking fields", draw);
  on("selection sheet", () =>
    $("phrase-list").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" }),
  );
}
