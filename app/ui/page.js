// Joins the page's controls to the server's actions.

import { ask, Report } from "./asking.js";
import { Stage } from "./stage.js";

const element = (id) => document.getElementById(id);
const percent = (chance) => `${Math.round(100 * chance)}%`;
const [opening, caption, located, described, taught] = ["opening", "caption", "located", "described", "taught"].map(
  (id) => new Report(id),
);
const stage = new Stage({ choose: describe, change: forgetAnswers });

let tasks = [];
let photo = null;
let detecting = null;
let descriptions = null; // Of all the boxes, since each phrase depends on the others.
let examples = [];
let isTeaching = false;

function forgetAnswers() {
  descriptions = null;
  stage.light();
  located.say();
  described.say();
}

function open(file) {
  opening.waitFor("Opening the photo", ask("show", [file]), (shown) => {
    photo = file;
    element("photo-name").textContent = `${file.name}, ${shown.width} × ${shown.height}`;
    element("invitation").hidden = true;
    stage.show(shown);
    forgetAnswers();
    writeCaption();
    if (tasks.includes("refexp")) detect();
  });
}

function writeCaption() {
  if (!photo || !tasks.includes("caption")) return;
  caption.waitFor("Captioning", ask("caption", [photo]), (text) => caption.say(text));
}

function detect() {
  element("phrase").focus();
  detecting = opening.waitFor("Looking for objects", ask("detect", [photo]), (found) => {
    for (const { box, label } of found) stage.add(box, label);
    if (!found.length) opening.say("No object was detected. Draw the boxes yourself.");
  });
}

function askAboutBoxes(action, fields) {
  return ask(action, [photo], { boxes: stage.boxes.join("\n"), ...fields });
}

async function locate() {
  if (!photo) return located.fail("Choose a photo first.");
  await located.waitFor("Waiting for the boxes", detecting, () => {});
  if (!stage.boxes.length) return located.fail("There is no box to choose from. Draw some first.");
  described.say();
  stage.light();
  located.waitFor("Finding it", askAboutBoxes("locate", { phrase: element("phrase").value }), showLocation);
}

function showLocation({ phrase, box, score, match, verdict, rivals, unknown_words: unknown }) {
  const note = unknown.length ? `Words that the model never learnt: ${unknown.join(", ")}.` : "";
  if (verdict === "not_here") {
    located.say("Not here.", `The chance that any box fits is ${percent(match)}.`, note);
  } else if (verdict === "ambiguous") {
    stage.light(...rivals.map((rival) => [rival.box, rival.text]));
    located.say(`Which one: ${rivals.map((rival) => `“${rival.text}”`).join(" or ")}?`, note);
  } else {
    stage.light([box, phrase]);
    located.say(`Found, with a chance of ${percent(score)}.`, `Box ${box.map(Math.round).join(", ")}`, note);
  }
}

async function describe(box) {
  await described.waitFor("Waiting for the boxes", detecting, () => {});
  if (!stage.boxes.includes(box)) return;
  located.say();
  stage.light([box, "…"]);
  descriptions ??= askAboutBoxes("describe");
  descriptions.catch(() => (descriptions = null));
  described.waitFor("Describing it", descriptions, (all) => {
    const { text, clarity } = all[stage.boxes.indexOf(box)];
    stage.light([box, text]);
    described.say(text, `Box ${box.map(Math.round).join(", ")}. Clarity ${percent(clarity)}.`);
  });
}

function addTypedBox() {
  if (!photo) return described.fail("Choose a photo first.");
  const numbers = element("box").value.split(/[\s,;()[\]]+/).filter(Boolean).map(Number);
  const box = numbers.length === 4 && stage.add(numbers, "Your box");
  if (!box) return described.fail("Give x, y, width and height in pixels, inside the photo, such as 40, 25, 120, 80.");
  element("box").value = "";
  describe(box);
}

function chooseExamples(files) {
  examples = files;
  element("example-count").textContent = `${files.length} chosen`;
}

async function teach() {
  if (isTeaching) return;
  if (!examples.length) return taught.fail("Choose some photos of it first.");
  isTeaching = true;
  const teaching = ask("teach", examples, { word: element("word").value });
  await taught.waitFor("Teaching", teaching, showTaught, "Every photo has to be looked at.");
  isTeaching = false;
}

function showTaught({ taught: results, tasks: learners, folder }) {
  const [{ word, photos }] = results;
  const checked = results.filter(({ precision }) => precision !== null);
  const least = (name) => percent(Math.min(...checked.map((each) => each[name])));
  taught.say(
    `Learnt “${word}” from ${photos} ${photos === 1 ? "photo" : "photos"}.`,
    checked.length && `Expect a precision of ${least("precision")} and a recall of ${least("recall")}.`,
    ...new Set(results.flatMap(({ warnings }) => warnings)),
    `This page now uses the new ${learners.join(" and ")} ${learners.length > 1 ? "models" : "model"} in ${folder}.`,
  );
  chooseExamples([]);
  forgetAnswers();
  writeCaption();
}

function onSubmit(id, action) {
  element(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

function onChoice(id, use) {
  element(id).addEventListener("change", ({ target }) => {
    if (target.files.length) use([...target.files]);
    target.value = ""; // Or choosing the same file again would go unnoticed.
  });
}

function markDropTarget(event) {
  const target = event && (element("teaching").contains(event.target) ? "teaching" : "viewer");
  for (const id of ["teaching", "viewer"]) element(id).classList.toggle("drop-target", id === target);
  return target;
}

onSubmit("locate", locate);
onSubmit("add-box", addTypedBox);
onSubmit("teach", teach);
onChoice("photo", ([file]) => open(file));
onChoice("examples", chooseExamples);
document.addEventListener("paste", ({ clipboardData: { files } }) => files.length && open(files[0]));
document.addEventListener("dragleave", () => markDropTarget());
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  markDropTarget(event);
});
document.addEventListener("drop", (event) => {
  event.preventDefault();
  const [files, target] = [[...event.dataTransfer.files], markDropTarget(event)];
  markDropTarget();
  if (files.length) target === "teaching" ? chooseExamples(files) : open(files[0]);
});

opening.waitFor("Starting", ask("tasks"), (offered) => {
  tasks = offered;
  element("finding").hidden = element("describing").hidden = !tasks.includes("refexp");
});
