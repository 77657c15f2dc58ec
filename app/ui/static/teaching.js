// The dialog that teaches the models a word from photos, lists the taught words, and removes them.

import { onSubmit, report, reportFailure } from "./dialogs.js";
import { $, counted, fill, h, percent, setText } from "./dom.js";
import { catchUp } from "./news.js";
import { ask } from "./server.js";

const examples = new Map();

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

async function listWords(asking = ask("words")) {
  try {
    const { words, folder } = await asking;
    fill($("words"), words.length ? words.map(wordRow) : h("li.quiet", {}, "None yet."));
    setText($("words-folder"), folder);
    return true;
  } catch (refusal) {
    reportFailure($("taught"), refusal.message);
  }
}

function wordRow({ word, photos, in_use: isInUse }) {
  const onclick = async () => {
    button.disabled = true;
    report($("taught"), [`Removing “${word}”…`]);
    if (await listWords(ask("forget", { word }))) report($("taught"), [`Removed “${word}”.`]);
    button.disabled = false;
    catchUp();
  };
  const button = h("button", { ariaLabel: `Remove ${word}`, onclick }, "Remove");
  const facts = `${counted(photos, "photo")}${isInUse ? "" : ", in a model that the page is not using"}`;
  return h("li", {}, h("strong", {}, word), h("span.quiet", {}, facts), button);
}

async function teach() {
  const { taught, skipped, warnings } = await ask("teach", { word: $("word").value }, [...examples.values()]);
  const [{ word, photos }] = taught;
  const checked = taught.filter(({ precision }) => precision !== null);
  const least = (name) => percent(Math.min(...checked.map((each) => each[name])));
  const outlook = checked.length && `Expect a precision of ${least("precision")} and a recall of ${least("recall")}.`;
  const cautions = [...skipped.map((why) => `Skipped: ${why}`), ...warnings];
  examples.clear();
  showExamples();
  $("word").value = "";
  await Promise.all([listWords(), catchUp()]);
  report($("taught"), [`Learnt “${word}” from ${counted(photos, "photo")}.`, outlook], cautions);
}

export function startTeaching() {
  $("choose-examples").onclick = () => $("example-files").click();
  onSubmit($("teach-form"), $("taught"), "Teaching", teach);
  showExamples();
}
