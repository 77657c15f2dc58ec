// Finding what a phrase means: in the open photo, or in every photo in turn.

import { $, counted, fill, h, number, percent, setText } from "./dom.js";
import { inFilteredOrder } from "./filters.js";
import { question } from "./model.js";
import { warn } from "./notices.js";
import { open } from "./photo.js";
import { ask } from "./server.js";
import { changed, hasModel, isReady, on, set, state } from "./state.js";

const SURE = 0.8;
const FAILURES_IN_A_ROW = 3; // By then it is the model or the phrase, and not a photo.

function typedPhrase() {
  const phrase = $("phrase").value.trim();
  if (phrase) $("phrase").blur();
  else $("phrase").focus();
  return phrase;
}

async function findHere() {
  const phrase = typedPhrase();
  if (!phrase) return;
  if (!isReady()) return warn("Open a photo first.");
  set({ answer: null });
  set({ answer: (await question("Finding it", "locate", { phrase })) ?? null });
}

// Photos whose names, classes or phrases have the words come at once. The model then looks at each photo.
async function findEverywhere() {
  const phrase = typedPhrase();
  if (!phrase) return;
  const order = hasModel("refexp") ? inFilteredOrder() : [];
  const search = { phrase, order, done: 0, hits: new Map(), failed: 0 };
  try {
    for (const id of await ask("mentions", { phrase })) search.hits.set(id, { rank: 2 });
  } catch (refusal) {
    return warn(refusal.message);
  }
  set({ search, answer: null });
  changed("hits");
  run(search);
}

async function run(search) {
  search.isWanted = true;
  changed("search");
  if (search.isRunning) return;
  search.isRunning = true;
  for (let failures = 0; search === state.search && search.isWanted && search.done < search.order.length;) {
    const photo = search.order[search.done];
    try {
      const answer = await ask("locate", { photo, phrase: search.phrase });
      const { rank = 0 } = search.hits.get(photo) ?? {};
      if (answer.boxes.length && search === state.search) {
        search.hits.set(photo, { rank: rank + (answer.match ?? answer.score), answer });
        changed("hits");
        if (photo === state.photo?.id) showHit();
      }
      failures = 0;
    } catch (refusal) {
      if (refusal.isPassing || ++failures === Math.min(FAILURES_IN_A_ROW, search.order.length)) {
        warn(`The search has stopped. ${refusal.message}`);
        break;
      }
      search.failed += 1;
      warn(`The search passed over a photo. ${refusal.message}`);
    }
    search.done += 1;
    changed("search");
  }
  search.isRunning = search.isWanted = false;
  changed("search");
}

function showHit() {
  const { answer } = state.search?.hits.get(state.photo?.id) ?? {};
  if (answer) set({ answer });
}

export function endSearch() {
  set({ search: null, answer: null });
  changed("hits");
}

export function toggleSearch() {
  if (!state.search.isWanted) return run(state.search);
  state.search.isWanted = false;
  changed("search");
}

function showProgress() {
  $("searching").hidden = !state.search;
  if (!state.search) return;
  const { phrase, order, done, hits, failed, isWanted } = state.search;
  setText($("search-phrase"), `“${phrase}”`);
  const looked = order.length ? `, ${number(done)} of ${number(order.length)} looked at` : "";
  setText($("search-count"), `${number(hits.size)} found${looked}${failed ? `, ${number(failed)} failed` : ""}`);
  Object.assign($("search-bar"), { max: order.length || 1, value: done, hidden: done === order.length });
  $("search-toggle").hidden = done === order.length;
  setText($("search-toggle"), isWanted ? "Stop" : "Go on");
}

// Once in a search, since the person may go on to other work while it runs.
function openFirstHit() {
  if (!state.search || state.search.wasOpened || !state.shown.length) return;
  state.search.wasOpened = true;
  if (!state.search.hits.has(state.wanted)) open(state.shown[0]);
}

function headline({ verdict, boxes, rivals, score, match }) {
  if (verdict === "not_here")
    return `Not here.${match === null ? "" : ` The chance that any box fits is ${percent(match)}.`}`;
  if (verdict === "ambiguous") return `Which one: ${rivals.map(({ text }) => `“${text}”`).join(" or ")}?`;
  return boxes.length > 1
    ? `Found ${counted(boxes.length, "box", "boxes")}.`
    : `Found, with a chance of ${percent(score)}.`;
}

function showAnswer() {
  $("answer").hidden = !state.answer;
  if (!state.answer) return;
  const { unknown_words: unknown, warnings, boxes, match } = state.answer;
  const doubt = boxes.length && match !== null && match < SURE && `The chance that any box fits is ${percent(match)}.`;
  const notes = [doubt, ...warnings, unknown.length && `Words that the model never learnt: ${unknown.join(", ")}.`];
  fill(
    $("answer-text"),
    h("p", {}, headline(state.answer)),
    notes.map((note) => note && h("p.caution", {}, note)),
  );
}

export function startSearch() {
  on("search", showProgress);
  on("shown", openFirstHit);
  on("answer", showAnswer);
  on("photo", showHit);
  $("find-here").onclick = findHere;
  $("find-everywhere").onclick = findEverywhere;
  $("phrase").onkeydown = ({ key, shiftKey, isComposing }) => {
    if (key === "Enter" && !isComposing) shiftKey || !hasModel("refexp") ? findEverywhere() : findHere();
  };
  on("models", () => ($("find-here").hidden = !hasModel("refexp")));
}
