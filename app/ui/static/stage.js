// Drawing the photo, its boxes, the selected phrase's rival, and what a search found.

import { colourOf } from "./classes.js";
import { $, h, looksDifferent, percent, setText, sync } from "./dom.js";
import { maskOf } from "./masks.js";
import { picture } from "./pictures.js";
import { selectedLabel } from "./selection.js";
import { boxesOf, isDoubted, isTrouble, lacksClass, phrasesOf } from "./sheet.js";
import { isReady, on, state } from "./state.js";
import { drawTags, isSmall } from "./tags.js";
import { onStage } from "./view.js";

const SCREEN_SIDE = 2048; // Of the server's first picture.

let isSharp = false;

function showPhoto() {
  const { address, fault, name, width, height } = state.photo;
  Object.assign($("picture"), { hidden: !address, alt: name, src: address ?? "data:," });
  setText($("picture-fault"), fault ?? "");
  isSharp = Boolean(fault) || Math.max(width, height) <= SCREEN_SIDE;
}

function placePhoto() {
  const [{ id, width, height }, { scale }] = [state.photo, state.view];
  place($("picture"), onStage([0, 0, width, height]));
  $("picture").classList.toggle("magnified", scale >= 6);
  if (isSharp || Math.max(width, height) * scale * devicePixelRatio <= SCREEN_SIDE) return;
  isSharp = true;
  picture(id, "zoomed").then(
    (address) => id === state.photo.id && ($("picture").src = address),
    () => {},
  );
}

function place({ style }, [x, y, width, height]) {
  Object.assign(style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
}

// A shape is a `box`, its `kinds` for the style sheet, a `colour`, a `mask`, and a tag's `text`, which may be `urgent`.
function boxShapes() {
  const { sheet, selection, hovered, dragged } = state;
  return boxesOf(sheet).map(([key, each]) => {
    const isSelected = key === selection.box;
    const said = isSelected && selection.phrase ? selectedLabel()?.text : "";
    const unnamed = lacksClass(each) ? "no class" : said ? "" : (phrasesOf(sheet, key)[0]?.[1].text ?? "");
    const name = each.category || unnamed;
    const isInDoubt = lacksClass(each) || isDoubted(each) || Object.values(each.phrases).some(isDoubted);
    const kinds = ["box", each.status, key === hovered && "hovered", isInDoubt && "doubted"];
    if (isSelected || selection.others.includes(key)) kinds.push("selected");
    const [box, text] = [dragged?.key === key ? dragged.box : each.box, [name, said].filter(Boolean).join(": ")];
    const urgent = isSelected || key === hovered;
    return [key, { box, kinds, colour: colourOf(each.category), mask: maskOf(each), text, urgent }];
  });
}

function otherShapes() {
  const [{ answer, dragged }, { opinion } = {}] = [state, selectedLabel()];
  const shapes = (answer?.boxes ?? []).map((box, index) => {
    const text = answer.rivals[index]?.text ?? answer.phrase;
    return [`found${index}`, { box, kinds: ["found"], text, urgent: index === 0 || answer.rivals.length > 0 }];
  });
  if (opinion?.rival && opinion.verdict !== "fits no box" && !answer) {
    const text = `rival${opinion.rival_chance == null ? "" : `, ${percent(opinion.rival_chance)}`}`;
    shapes.push([
      "rival",
      { box: opinion.rival, kinds: ["rival", !isTrouble(opinion.verdict) && "weak"], text, urgent: true },
    ]);
  }
  if (dragged?.isBand) shapes.push(["band", { box: dragged.box, kinds: ["band"] }]);
  else if (dragged && !dragged.key) {
    const text = dragged.box.slice(2).map(Math.round).join(" × ");
    shapes.push([
      "drawing",
      { box: dragged.box, kinds: ["drawing"], colour: colourOf(state.drawingClass), text, urgent: true },
    ]);
  }
  return shapes;
}

function restyle(element, { at, kinds, colour, mask }) {
  if (!looksDifferent(element, at, kinds, colour, mask)) return;
  element.className = `${kinds}${isSmall(at) ? " small" : ""}${mask ? " masked" : ""}`;
  element.style.setProperty("--mask", mask ? `url(${mask})` : "");
  element.style.setProperty("--colour", colour ?? "");
  place(element, at);
}

function draw() {
  if (!state.photo) return;
  const shapes = [...(state.isBare ? [] : boxShapes()), ...otherShapes()];
  for (const [, shape] of shapes) {
    Object.assign(shape, { at: onStage(shape.box), kinds: shape.kinds.filter(Boolean).join(" ") });
  }
  sync($("shapes"), shapes, () => h("div"), restyle);
  const [, selected] = shapes.find(([key]) => key === state.selection.box) ?? [];
  $("handles").hidden = !selected || state.selection.others.length > 0;
  $("handles").classList.toggle("outside", Boolean(selected) && isSmall(selected.at));
  $("handles").classList.toggle("corners-only", Boolean(state.selection.isJustDrawn));
  if (selected) place($("handles"), selected.at);
  $("stage").classList.toggle("answered", Boolean(state.answer?.boxes.length));
  drawTags(state.answer?.boxes.length ? shapes.filter(([, { kinds, urgent }]) => urgent || kinds === "found") : shapes);
}

export function startStage() {
  on("photo", showPhoto);
  on("view", placePhoto);
  on("view sheet selection hovered dragged answer isBare classes masks showsMasks", draw);
  on("photo wanted", () => $("stage").classList.toggle("loading", !isReady()));
}
