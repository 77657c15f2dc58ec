// Which photos the strip shows, and in what order. A photo doesn't leave or move while a person works on it.

import { $, h, number, setText, sync } from "./dom.js";
import { tell } from "./notices.js";
import { open } from "./photo.js";
import { hasBoxes, on, remember, remembered, set, state } from "./state.js";

const ANY = "";
const RECOUNT_MS = 400; // Counting thousands of photos waits for a pause in the work.
const STATUSES = { open: "To review", accepted: "Accepted", rejected: "Rejected", edited: "Edited" };
const FLAGS = { outdated: "Changed in the data", unclassed: "A box has no class" };

// Each filter's words for no choice, and a photo's values for it.
const FILTERS = {
  status: ["All photos", (row) => [row.status, ...["edited", ...Object.keys(FLAGS)].filter((name) => row[name])]],
  verdict: ["Any verdict", (row) => row.verdicts],
  class: ["Any class", (row) => (row.boxes ? row.classes.map(([name]) => name || "(no class)") : ["(no boxes)"])],
  split: ["Any split", (row) => (state.data.has_splits ? [row.split] : [])],
};

let chosen = { order: "useful" };
const dropped = new Set(); // They are listed whatever the filters or a search say, until those are chosen anew.
let photosKnown = -1;
let recount;

function passes(row) {
  return Object.entries(FILTERS).every(([name, [, valuesOf]]) => !chosen[name] || valuesOf(row).includes(chosen[name]));
}

function ordered() {
  const rows = [...state.rows.values()];
  return chosen.order === "name" ? rows : rows.sort((a, b) => b.doubt - a.doubt);
}

// Every photo, with those that pass the filters first.
export function inFilteredOrder() {
  const rows = ordered();
  return [...rows.filter(passes), ...rows.filter((row) => !passes(row))].map(({ id }) => id);
}

function choosePhotos() {
  const hits = state.search?.hits;
  const rows = hits ? [...hits].sort(([, a], [, b]) => b.rank - a.rank).map(([id]) => state.rows.get(id)) : ordered();
  const ids = rows.filter((row) => row && passes(row)).map(({ id }) => id);
  set({ shown: [...new Set([...ids, ...dropped])] });
}

export function listDropped(ids) {
  for (const id of ids) dropped.add(id);
  choosePhotos();
}

export const forgetDropped = () => dropped.clear();

function showChoices() {
  for (const [name, [any, valuesOf]] of Object.entries(FILTERS)) {
    const counts = new Map((name === "status" ? Object.keys(STATUSES) : []).map((value) => [value, 0]));
    if (chosen[name]) counts.set(chosen[name], 0);
    for (const row of state.rows.values())
      for (const each of valuesOf(row)) counts.set(each, (counts.get(each) ?? 0) + 1);
    const values = name === "status" ? [...counts.keys()] : [...counts.keys()].sort();
    const words = (value) => `${name === "status" ? (STATUSES[value] ?? FLAGS[value]) : value} (${number(counts.get(value))})`;
    const select = $(`filter-${name}`);
    const options = [[ANY, any], ...values.map((value) => [value, words(value)])];
    sync(select, options, (value) => h("option", { value }), setText);
    select.value = chosen[name] ?? ANY;
    select.classList.toggle("active", Boolean(chosen[name]));
    select.hidden = !chosen[name] && values.length < (name === "verdict" ? 1 : 2);
  }
  $("filter-order").value = chosen.order;
  const hasBare = hasBoxes() && [...state.rows.values()].some(({ labelled }) => !labelled);
  $("filter-order").hidden = $("filter-verdict").hidden && !hasBare;
  setText($("filter-order").options[0], hasBare ? "Most useful next" : "Most doubtful first");
}

function choose(name, value) {
  remember("filters", (chosen = { ...chosen, [name]: value }));
  $(`filter-${name}`).classList.toggle("active", name !== "order" && value !== ANY);
  forgetDropped();
  choosePhotos();
  if (state.shown.length && (name === "order" || !state.shown.includes(state.wanted))) open(state.shown[0]);
}

export function go(direction) {
  const id = state.shown[state.shown.indexOf(state.wanted) + direction];
  if (id) open(id);
}

// The next photo that nobody has decided, going round the end. For a bare one, that which would teach the most.
export function upcoming() {
  const index = state.shown.indexOf(state.wanted);
  const others = [...state.shown.slice(index + 1), ...state.shown.slice(0, Math.max(index, 0))];
  const isOpen = (id) => state.rows.get(id).status === "open";
  const next = others.find(isOpen);
  if (chosen.order === "name" || state.search || !next || state.rows.get(next).labelled) return next;
  return state.learning.next.find((id) => others.includes(id) && isOpen(id)) ?? next;
}

export function goOn() {
  const id = upcoming();
  if (!id) return tell("Every photo in the strip is reviewed. Export them, or train on them.");
  // It comes beside the last one, so that the strip shows the order in which they were seen.
  if (state.learning.next.includes(id) && chosen.order !== "name" && state.shown.includes(state.wanted)) {
    set({ shown: state.shown.flatMap((each) => (each === id ? [] : each === state.wanted ? [each, id] : [each])) });
  }
  open(id);
}

export function startFilters() {
  chosen = remembered("filters") ?? chosen;
  for (const name of [...Object.keys(FILTERS), "order"]) {
    $(`filter-${name}`).onchange = ({ target }) => choose(name, target.value);
  }
  on("rows", () => {
    clearTimeout(recount);
    if (photosKnown === state.rows.size) return (recount = setTimeout(showChoices, RECOUNT_MS));
    photosKnown = state.rows.size;
    showChoices();
    choosePhotos();
  });
  on("hits", choosePhotos);
}
