// The dialog that teaches the models a word from photos, lists the taught words, and removes them.

import { onSubmit, report, reportFailure } from "./dialogs.js";
import { $, counted, fill, h, percent, setText } from "./dom.js";
import { catchUp } from "./news.js";
import { tell, warn } from "./notices.js";
import { ask } from "./server.js";

const examples = new Map();
const going = new Set();

export function showTeaching() {
  $("teaching").showModal();
  listWords();
}

export function addExamples(files) {
  for (const file of files) examples.set(`${file.name}/${file.size}/${file.lastModified}`, file);
  showExamples();
}

function showExamples() {
  const chip = ([key, { name }]) => {
    const onclick = () => examples.delete(key) && showExamples();
    return h(
      "li.chip",
      {},
      h("span", {}, name),
      h("button.plain", { type: "button", ariaLabel: `Remove ${name}`, onclick }, "×"),
    );
  };
  fill($("examples"), [...examples].map(chip));
  setText($("example-count"), examples.size ? `${counted(examples.size, "photo")} chosen` : "or drop them here");
}

async function listWords() {
  try {
    const { words, folder } = await ask("words");
    fill($("words"), words.length ? words.map(wordRow) : h("li.quiet", {}, "None yet."));
    setText($("words-folder"), folder);
  } catch (refusal) {
    reportFailure($("taught"), refusal.message);
  }
}

// A word goes only when the dialog is closed, and until then its removal can be undone.
function wordRow({ word, photos, in_use: isInUse }) {
  const [facts, button] = [h("span.quiet"), h("button")];
  const row = h("li", {}, h("strong", {}, word), facts, button);
  const about = `${counted(photos, "photo")}${isInUse ? "" : ", in a model that the page is not using"}`;
  const draw = () => {
    const isGoing = row.classList.toggle("going", going.has(word));
    setText(facts, isGoing ? "It is removed when you close this" : about);
    setText(button, isGoing ? "Undo" : "Remove");
    button.ariaLabel = `${isGoing ? "Keep" : "Remove"} ${word}`;
  };
  button.onclick = () => {
    if (!going.delete(word)) going.add(word);
    draw();
  };
  draw();
  return row;
}

async function removeWords() {
  for (const word of going) {
    await ask("forget", { word }).then(
      () => tell(`Removed “${word}”.`),
      ({ message }) => warn(message),
    );
    going.delete(word);
  }
  await Promise.all([listWords(), catchUp()]);
}

// The form is emptied at once, so that the next word can be got ready while this one is learnt.
async function teach() {
  const [typed, files] = [$("word").value, [...examples.values()]];
  examples.clear();
  showExamples();
  $("word").value = "";
  const { taught, skipped, warnings } = await ask("teach", { word: typed }, files).catch((refusal) => {
    if (!$("word").value && !examples.size) {
      $("word").value = typed;
      addExamples(files);
    }
    throw refusal;
  });
  const [{ word, photos }] = taught;
  const checked = taught.filter(({ precision }) => precision !== null);
  const least = (name) => percent(Math.min(...checked.map((each) => each[name])));
  const outlook = checked.length && `Expect a precision of ${least("precision")} and a recall of ${least("recall")}.`;
  const cautions = [...skipped.map((why) => `Skipped: ${why}`), ...warnings];
  going.delete(word);
  await Promise.all([listWords(), catchUp()]);
  report($("taught"), [`Learnt “${word}” from ${counted(photos, "photo")}.`, outlook], cautions);
}

export function startTeaching() {
  $("choose-examples").onclick = () => $("example-files").click();
  $("teaching").addEventListener("close", () => going.size && removeWords());
  onSubmit($("teach-form"), $("taught"), "Teaching", teach);
  showExamples();
}
