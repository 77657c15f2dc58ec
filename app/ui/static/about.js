// The dialog that says what was opened, what was set aside, where changes are kept, and which models answer.

import { $, fill, h, number, setText } from "./dom.js";
import { state } from "./state.js";

const TASKS = { refexp: "Boxes and phrases", caption: "Captions" };

export function showAbout() {
  const { data, format, folder, notes, problem_counts: counts, problems } = state.data;
  const facts = [
    data && ["Data", `${data} (${format})`],
    ["Your changes", folder],
    ...Object.entries(state.models.tasks).map(([task, model]) => [TASKS[task], model ?? "the default model"]),
  ];
  fill(
    $("about-facts"),
    facts.map((fact) => fact && h("div", {}, h("dt", {}, fact[0]), h("dd", {}, fact[1]))),
  );
  const kept = data
    ? "The data's own files are never changed. Export writes the corrected set."
    : "Once you change or decide anything, the photos stay in that folder, and the next deixis ui opens them again.";
  const setAside = Object.entries(counts).map(([kind, count]) => {
    const some = problems
      .filter((each) => each.kind === kind)
      .map(({ where, detail }) => h("li", {}, where, detail && `: ${detail}`));
    return h("details", {}, h("summary", {}, `${kind}: ${number(count)}`), h("ul", {}, some));
  });
  fill(
    $("about-notes"),
    h("p", {}, kept),
    notes.map((note) => h("p.caution", {}, note)),
    setAside,
  );
  $("about").showModal();
}

export function startAbout() {
  const { notes, problem_counts: counts } = state.data;
  const count = notes.length + Object.keys(counts).length;
  setText($("data-notes"), count ? `${count} ${count === 1 ? "note" : "notes"}` : "");
}
