// What the bars say: how far the review is, whether all is saved, which photo is open, and what a model is doing.

import { $, counted, number, setText } from "./dom.js";
import { proposalsOf } from "./sheet.js";
import { on, state } from "./state.js";

const SLOW_SECONDS = 5;

function showProgress() {
  const counts = { open: 0, accepted: 0, rejected: 0 };
  for (const { status } of state.rows.values()) counts[status] += 1;
  const total = state.rows.size;
  setText($("reviewed"), `${number(total - counts.open)} of ${number(total)} reviewed`);
  for (const status of ["accepted", "rejected"])
    $(`share-${status}`).style.width = `${(100 * counts[status]) / (total || 1)}%`;
  document.body.classList.toggle("empty", !total);
}

function showSaving() {
  const { unsaved, fault, typing } = state;
  const [tone, words] = unsaved
    ? fault
      ? ["bad", "Not saved"]
      : ["busy", "Saving…"]
    : typing
      ? ["busy", "Enter saves"]
      : ["good", "Saved"];
  $("saving").dataset.tone = tone;
  setText($("saving"), words);
  const waiting = unsaved ? ` ${counted(unsaved, "change is", "changes are")} waiting in this tab.` : "";
  const remedy =
    fault?.status === 0 ? ` If it has stopped, start it with --port ${location.port} and open its address here.` : "";
  setText($("fault"), fault ? `${fault.message}${waiting}${remedy}` : "");
}

function showPhoto() {
  const { photo, sheet, shown, wanted, caption } = state;
  if (!photo) return;
  const [index, proposals] = [shown.indexOf(wanted), proposalsOf(sheet).length];
  setText($("photo-name"), photo.name);
  $("photo-name").title = photo.name;
  const split = state.data.has_splits ? ` · ${state.rows.get(photo.id).split}` : "";
  setText($("photo-facts"), `${photo.width} × ${photo.height}${split}`);
  setText($("position"), `${index < 0 ? "–" : number(index + 1)} / ${number(shown.length)}`);
  setText($("photo-status"), sheet.status === "open" ? "" : sheet.status);
  $("photo-status").dataset.tone = sheet.status === "accepted" ? "good" : "bad";
  $("outdated").hidden = !state.rows.get(photo.id).outdated;
  $("reopen").hidden = sheet.status === "open";
  $("drop-proposals").hidden = !proposals;
  setText($("accept-words"), proposals ? `Accept, with ${number(proposals)} proposed` : "Accept photo");
  setText($("caption"), caption?.photo === photo.id ? caption.text : "");
}

function showAsking() {
  const { doing, since, photo } = state.asking ?? {};
  const seconds = Math.round((Date.now() - since) / 1000);
  $("asking").hidden = !doing || (photo !== state.wanted && seconds < SLOW_SECONDS);
  const why = seconds >= SLOW_SECONDS ? ` ${seconds} s. A model's first answer is slow, as it has to be loaded.` : "";
  setText($("asking"), doing ? `${doing}…${why}` : "");
}

export function startBars() {
  const { name, format, kind } = state.data;
  setText($("data-name"), name ?? "Dropped photos");
  setText($("data-format"), format === "photos" ? "" : format);
  document.title = name ? `${name} · deixis` : "deixis";
  document.body.dataset.kind = kind;
  on("rows", showProgress);
  on("unsaved fault typing", showSaving);
  on("sheet shown wanted caption rows", showPhoto);
  on("view", () => setText($("zoom"), `${Math.round(100 * state.view.scale)}%`));
  on("asking wanted", showAsking);
  setInterval(showAsking, 1000);
}
