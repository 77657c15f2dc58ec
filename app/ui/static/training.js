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
  // A stopped run resumes only with the choices that it began with.
  $("train-minutes").value = state.training.minutes;
  $("train-unreviewed").checked = state.training.unreviewed;
  showChoice($("train-form"));
  draw();
  $("training").showModal();
}

function showRun({ doing, stage, bar, progress, seconds, warnings = [], lines }) {
  const [name, step, steps] = stage ?? [];
  const words = stage
    ? `Step ${step} of ${steps}: ${STAGES[name] ?? name.replaceAll("_", " ")}`
    : (DOING[doing] ?? "Starting");
  setText($("train-doing"), words);
  setText($("train-part"), bar ? `${bar[0]}: ${number(bar[1])} of ${number(bar[2])}` : "");
  setText($("train-clock"), clock(seconds));
  $("train-bar").value = progress ?? 0;
  setText($("train-estimate"), lines.findLast((line) => line.includes("This should take"))?.trim() ?? "");
  report($("train-warnings"), [], warnings);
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
          ["Score", "Old model", "New model"].map((each) => h("th", {}, each)),
        ),
      ),
      h("tbody", {}, rows),
    )
  );
}

function scoresOf(result) {
  const { split, scored, warnings } = result;
  const chosenOn = split === "val" ? " Settings were chosen on those, so the scores flatter." : "";
  const basis = `Both models were scored on ${counted(scored, "photo")} kept out of this training.${chosenOn}`;
  const table = scoresTable(result);
  const scores = table ? [table, h("p", {}, basis, scored < 10 && " So few give only a rough idea.")] : [];
  return [...warnings.map((line) => h("p.caution", {}, line)), ...scores];
}

function showRefusal(refused) {
  const settle = (use) => () => ask("settle", { use }).then(catchUp, ({ message }) => warn(message));
  const advice = refused.can_be_used ? "More photos, or more minutes, usually mend that." : "";
  report($("refused"), ["The new model did not pass its checks, so the page goes on with the old one."]);
  $("refused").append(
    h("p", {}, [...refused.reasons, advice].join(" ")),
    ...scoresOf(refused),
    h(
      "div.line",
      {},
      h("button", { onclick: settle(false) }, "Keep the old model"),
      refused.can_be_used && h("button", { onclick: settle(true) }, "Use the new one anyway"),
    ),
  );
}

function showResult(result, isLatest) {
  const photos = counted(result.photos.train, "photo");
  const use = state.models.trained.length ? " The page now uses the new model." : "";
  report($("last-scores"), [isLatest ? `Trained on ${photos}.${use}` : `The last model was trained on ${photos}.`]);
  $("last-scores").append(...scoresOf(result), h("p", {}, "It is in ", h("code", {}, result.run)));
}

function draw() {
  const { training } = state;
  const { result, refused, error } = training;
  const isRunning = training.state === "running";
  $("train-form").hidden = $("refused").hidden = $("last-scores").hidden = isRunning;
  $("train-run").hidden = !isRunning;
  $("train-details").hidden = !training.lines?.length;
  setText($("train-log"), training.lines?.join("\n") ?? "");
  if (isRunning) showRun(training);
  const outcome = JSON.stringify([training.state, result, refused, error]);
  if (outcome === shownOutcome) return;
  shownOutcome = outcome;
  if (error) reportFailure($("trained"), error);
  else report($("trained"), [training.state === "stopped" && "Stopped. Start again, and it goes on from there."]);
  if (refused) showRefusal(refused);
  else fill($("refused"));
  if (result) showResult(result, training.state === "done" && !refused);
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
  on("rows", () => $("training").open && showChoice($("train-form")));
  $("train-stop").onclick = () => ask("stop").then(catchUp, (refusal) => warn(refusal.message));
  onSubmit($("train-form"), $("trained"), "Starting", async () => {
    await ask("train", { unreviewed: $("train-unreviewed").checked, minutes: $("train-minutes").value });
    shownOutcome = null;
    await catchUp();
    draw();
  });
}
