// The dialog that trains on the accepted photos, follows the run, and compares the models.

import { onSubmit, report, reportFailure, showChoice } from "./dialogs.js";
import { $, clock, counted, fill, h, number, setText } from "./dom.js";
import { catchUp } from "./news.js";
import { tell, warn } from "./notices.js";
import { ask } from "./server.js";
import { on, state } from "./state.js";

const DOING = { preparing: "Preparing the photos", before: "Scoring the old model", after: "Scoring the new model" };
const STAGES = {
  example_gen: "Reading the photos",
  detector_planner: "Planning",
  detector_chooser: "Choosing its settings",
  resolver: "Looking for an earlier model",
  pusher: "Publishing the model",
  reporter: "Writing the report",
  view_gen: "Looking at the photos",
  feature_gen: "Looking at the photos",
  detector_trainer: "Learning to find the objects",
  box_classifier: "Learning their classes",
  scorer: "Scoring",
  exporter: "Saving the model",
  evaluator: "Checking the model",
  infra_validator: "Checking that it can be served",
};

let was = null;
let shownOutcome = null;

export function showTraining() {
  draw();
  $("training").showModal();
}

function showRun({ doing, stage, bar, seconds }) {
  const [name, step, steps] = stage ?? [];
  const words = stage
    ? `Step ${step} of ${steps}: ${STAGES[name] ?? name.replaceAll("_", " ")}`
    : (DOING[doing] ?? "Starting");
  setText($("train-doing"), `${words}${bar ? `, ${number(bar[1])} of ${number(bar[2])}` : ""}`);
  setText($("train-clock"), clock(seconds));
  const within = bar ? bar[1] / (bar[2] || 1) : 0;
  if (stage || bar) $("train-bar").value = stage ? (step - 1 + within) / steps : within;
  else $("train-bar").removeAttribute("value");
  const estimate = state.training.lines.findLast((line) => line.includes("This should take"));
  setText($("train-estimate"), estimate?.trim() ?? "");
}

function scoresTable({ before, after }) {
  const shown = (name, value) =>
    value == null ? "–" : name === "CIDEr" ? value.toFixed(2) : `${(100 * value).toFixed(1)}%`;
  const rows = Object.entries(after).map(([name, value]) => {
    const cell = h("td", {}, shown(name, value));
    cell.dataset.tone = value > before[name] ? "good" : value < before[name] ? "bad" : "";
    return h("tr", {}, h("th", { scope: "row" }, name), h("td", {}, shown(name, before[name])), cell);
  });
  return (
    rows.length &&
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          ["Score", "Before", "After"].map((each) => h("th", {}, each)),
        ),
      ),
      h("tbody", {}, rows),
    )
  );
}

function showResult(result) {
  const { photos, split, scored, refusals, warnings, run } = result;
  const isInUse = state.models.trained.length;
  const outcome = refusals.length
    ? "The new model was refused, so the page goes on with the old one."
    : `Trained on ${counted(photos.train, "photo")}.${isInUse ? " The page now uses the new model." : ""}`;
  const chosenOn = split === "val" ? " Settings were chosen on those, so the scores flatter." : "";
  const basis = `Both models were scored on ${counted(scored, "photo")} kept out of this training.${chosenOn}`;
  const table = scoresTable(result);
  report($("trained"), [outcome], [...refusals, ...warnings]);
  $("trained").append(...(table ? [table, h("p", {}, basis, scored < 10 && " So few give only a rough idea.")] : []));
  $("trained").append(h("p", {}, "The model and its report are in ", h("code", {}, run)));
}

function draw() {
  const { training } = state;
  const isRunning = training.state === "running";
  showChoice($("train-photos"), $("train-unreviewed"));
  $("train-form").hidden = isRunning;
  $("train-run").hidden = !isRunning;
  $("train-details").hidden = !training.lines?.length;
  setText($("train-log"), training.lines?.join("\n") ?? "");
  if (isRunning) showRun(training);
  const outcome = JSON.stringify([training.state, training.result, training.error]);
  if (outcome === shownOutcome) return;
  shownOutcome = outcome;
  if (training.state === "done") showResult(training.result);
  else if (training.state === "failed") reportFailure($("trained"), training.error);
  else report($("trained"), [training.state === "stopped" && "Stopped. The page goes on with the model that it had."]);
}

function follow() {
  const { state: now, stage, error } = state.training;
  setText($("train-words"), now === "running" ? `Training${stage ? ` ${stage[1]}/${stage[2]}` : "…"}` : "Train");
  if ($("training").open) draw();
  else if (was === "running" && now === "done") tell("Training has finished. Press Shift+T for its scores.");
  else if (was === "running" && now === "failed") warn(`Training failed. ${error}`);
  was = now;
}

export function startTraining() {
  on("training", follow);
  on("rows", () => $("training").open && draw());
  $("train-stop").onclick = () => ask("stop").then(catchUp, (refusal) => warn(refusal.message));
  onSubmit($("train-form"), $("trained"), "Starting", async () => {
    await ask("train", { unreviewed: $("train-unreviewed").checked, minutes: $("train-minutes").value });
    shownOutcome = null;
    await catchUp();
    draw();
  });
}
