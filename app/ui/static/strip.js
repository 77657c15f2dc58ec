// The thumbnails. Only those in sight have elements, so their number doesn't matter.

import { $, counted, fromTemplate, number, setText, sync } from "./dom.js";
import { open } from "./photo.js";
import { picture } from "./pictures.js";
import { isTrouble } from "./sheet.js";
import { on, state } from "./state.js";

const COLUMNS = 2;
const ROW_HEIGHT = 108;
const ROWS_BEYOND = 2;
const FETCHES_AT_ONCE = 2;

let fetches = 0;
let scrolled = 0;

function draw() {
  const { scrollTop, clientHeight } = $("strip");
  scrolled = scrollTop;
  const first = COLUMNS * Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - ROWS_BEYOND);
  const end = COLUMNS * (Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + ROWS_BEYOND);
  sync(
    $("thumbnails"),
    state.shown.slice(first, end).map((id, offset) => [id, first + offset]),
    create,
    update,
  );
  fetchPictures();
}

function create(id) {
  return Object.assign(fromTemplate("thumbnail"), { onclick: () => open(id) });
}

function update(cell, index, id) {
  const { name, status, edited, outdated, unclassed, boxes, verdicts } = state.rows.get(id);
  const flag = (outdated && "data changed") || (unclassed && status !== "rejected" && "no class");
  const verdict = flag || (status === "open" && verdicts.find(isTrouble)) || "";
  const top = ROW_HEIGHT * Math.floor(index / COLUMNS);
  cell.style.translate = `${100 * (index % COLUMNS)}% ${top}px`;
  cell.ariaCurrent = id === state.wanted;
  Object.assign(cell.dataset, { status, edited, top });
  cell.title = [name, boxes && counted(boxes, "box", "boxes"), status !== "open" && status, edited && "edited", verdict]
    .filter(Boolean)
    .join(" · ");
  setText(cell.querySelector(".name"), name.split("/").at(-1));
  setText(cell.querySelector(".verdict"), verdict);
  setText(cell.querySelector(".count"), boxes ? number(boxes) : "");
}

// Only what is still in sight is fetched next, so a long scroll leaves no queue.
function fetchPictures() {
  const waiting = [...$("thumbnails").querySelectorAll(".thumbnail:not(.fetched)")];
  const isAbove = (cell) => Number(cell.dataset.top) + ROW_HEIGHT < scrolled;
  for (const cell of waiting.sort((a, b) => isAbove(a) - isAbove(b))) {
    if (fetches === FETCHES_AT_ONCE) return;
    fetches += 1;
    cell.classList.add("fetched");
    picture(cell.dataset.key, "thumbnail")
      .then(
        (address) => (cell.querySelector("img").src = address),
        () => cell.classList.add("broken"),
      )
      .finally(() => {
        fetches -= 1;
        fetchPictures();
      });
  }
}

function reveal() {
  const [strip, index] = [$("strip"), state.shown.indexOf(state.wanted)];
  const top = ROW_HEIGHT * Math.floor(index / COLUMNS);
  if (index >= 0) strip.scrollTop = Math.max(Math.min(strip.scrollTop, top), top + ROW_HEIGHT + 8 - strip.clientHeight);
}

export function startStrip() {
  $("thumbnails").style.setProperty("--row-height", `${ROW_HEIGHT}px`);
  on("shown", () => {
    $("thumbnails").style.height = `${ROW_HEIGHT * Math.ceil(state.shown.length / COLUMNS)}px`;
    $("no-match").hidden = Boolean(state.shown.length || !state.rows.size || state.search);
    if (!state.search) reveal();
  });
  on("wanted", reveal);
  on("shown rows wanted", draw);
  $("strip").onscroll = draw;
  new ResizeObserver(draw).observe($("strip"));
}
