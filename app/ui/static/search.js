// Finding what a phrase means: in the open photo, or in every photo in turn.

import { $, fill, h, number, percent, setText } from "./dom.js";
import { forgetDropped, inFilteredOrder } from "./filters.js";
import { question } from "./model.js";
import { warn } from "./notices.js";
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
  const search = { phrase, order, done: 0, hits: new Map(), failed: 0, unread: 0, explanation: "" };
  try {
    for (const id of await ask("mentions", { phrase })) search.hits.set(id, { rank: 2 });
  } catch (refusal) {
    return warn(refusal.message);
  }
  forgetDropped();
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
      const answer = await ask("locate", { photo, phrase: search.phrase, search: true });
      const { rank = 0 } = search.hits.get(photo) ?? {};
      if (answer.boxes.length && search === state.search) {
        search.hits.set(photo, { rank: rank + (answer.match ?? answer.score), answer });
        changed("hits");
        if (photo === state.photo?.id) showHit();
      }
      search.explanation = answer.explanation;
      // The other photos would most likely go the same way, so the search waits to be told to go on.
      if (answer.verdict === "not_understood" && ++search.unread === 1) search.isWanted = false;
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

// Photos that were added since it began are looked at next.
export function searchToo(ids) {
  const { search } = state;
  if (!search || !hasModel("refexp")) return;
  const hadEnded = search.done === search.order.length;
  const added = ids.filter((id) => !search.order.includes(id));
  search.order.splice(search.done + Number(search.isRunning), 0, ...added);
  if (hadEnded) run(search);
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
  const { phrase, order, done, hits, failed, unread, explanation, isWanted } = state.search;
  setText($("search-phrase"), `“${phrase}”`);
  const counts = [
    `${number(hits.size)} found`,
    order.length && `${number(done)} of ${number(order.length)} looked at`,
    unread && `${number(unread)} not understood`,
    failed && `${number(failed)} failed`,
  ];
  setText($("search-count"), counts.filter(Boolean).join(", "));
  setText($("search-reading"), explanation);
  $("search-reading").hidden = !explanation;
  $("search-reading").className = unread ? "caution" : "quiet";
  Object.assign($("search-bar"), { max: order.length || 1, value: done, hidden: done === order.length });
  $("search-toggle").hidden = done === order.length;
  setText($("search-toggle"), isWanted ? "Stop" : "Go on");
}

// The server words the verdict, as it does for the command line. This adds what that prints in columns.
function details({ verdict, boxes, rivals, score, match, candidates, is_plural: isPlural }) {
  if (verdict === "ambiguous") return rivals.map(({ text }) => `“${text}”`).join(" or ");
  if (verdict === "found") return boxes.length === 1 && !isPlural && `Its chance is ${percent(score)}.`;
  return verdict === "not_here" && candidates && match !== null && anyFits(match);
}

const anyFits = (match) => `The chance that any box fits is ${percent(match)}.`;

function showAnswer() {
  $("answer").hidden = !state.answer;
  if (!state.answer) return;
  const { verdict, headline, explanation, ignored, warnings, boxes, match } = state.answer;
  const doubt = boxes.length && match !== null && match < SURE && anyFits(match);
  // The explanation of a phrase that was not understood begins with its verdict.
  const lines = verdict === "not_understood" ? [explanation] : [headline, explanation, details(state.answer)];
  fill(
    $("answer-text"),
    lines.map((line) => line && h("p", {}, line)),
    [doubt, ...warnings, ignored].map((note) => note && h("p.caution", {}, note)),
  );
}

export function startSearch() {
  on("search", showProgress);
  on("answer", showAnswer);
  on("photo", showHit);
  $("find-here").onclick = findHere;
  $("find-everywhere").onclick = findEverywhere;
  $("phrase").onkeydown = ({ key, shiftKey, isComposing }) => {
    if (key === "Enter" && !isComposing) shiftKey || !hasModel("refexp") ? findEverywhere() : findHere();
  };
  on("models", () => ($("find-here").hidden = !hasModel("refexp")));
}
