// Photos that are dropped, pasted or chosen: for the review, or for a word while one is being taught.

import { $, counted, number, setText } from "./dom.js";
import { listDropped } from "./filters.js";
import { tell, warn } from "./notices.js";
import { open, receiveRows } from "./photo.js";
import { searchToo } from "./search.js";
import { ask } from "./server.js";
import { state } from "./state.js";
import { addExamples } from "./teaching.js";

const BATCH = 8;
const NAMED = 5;

let adding = Promise.resolve();

const isPhoto = ({ name }) => state.data.suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));

async function filesIn(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, children] = [entry.createReader(), []];
  for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length;) {
    children.push(...some);
  }
  const visible = children.filter(({ name }) => !name.startsWith("."));
  visible.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  return (await Promise.all(visible.map(filesIn))).flat();
}

// A file that was dropped by itself is meant as a photo, whatever its name. A folder holds other things too.
async function drop({ items }) {
  const dropped = [...items]
    .filter(({ kind }) => kind === "file")
    .map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const [files, others] = [[], []];
  for (const [entry, file] of dropped) {
    if (!entry?.isDirectory) files.push(file);
    else for (const each of await filesIn(entry)) (isPhoto(each) ? files : others).push(each);
  }
  if (dropped.length && !files.length) return warn("There is no photo in that folder.");
  if (others.length && !$("teaching").open) {
    tell(`Passed over ${counted(others.length, "other file")}. To see a folder's labels too, start deixis ui with it.`);
  }
  take(files);
}

function take(files) {
  if ($("teaching").open) addExamples(files);
  else if (files.length) adding = adding.then(() => add(files));
}

async function add(files) {
  const skipped = [];
  const at = state.wanted;
  let first;
  try {
    for (let done = 0; done < files.length; done += BATCH) {
      setText($("adding"), `Adding photos… ${number(done)} of ${number(files.length)}`);
      const answer = await ask("add", {}, files.slice(done, done + BATCH));
      receiveRows(answer.added);
      skipped.push(...answer.skipped);
      const ids = answer.added.map(({ id }) => id);
      listDropped(ids);
      searchToo(ids);
      // Not if the person has gone on with other work during the upload.
      if (!first && ([first] = ids).length && at === state.wanted && !state.typing && !state.dragged) open(first);
    }
  } catch (refusal) {
    skipped.unshift(`Not all the photos were added. ${refusal.message}`);
  }
  setText($("adding"), "");
  if (skipped.length)
    warn(...skipped.slice(0, NAMED), ...(skipped[NAMED] ? [`And ${number(skipped.length - NAMED)} more.`] : []));
}

export function startDropping() {
  for (const input of [$("photo-files"), $("example-files")]) {
    input.accept = ["image/*", ...state.data.suffixes].join();
    input.onchange = () => {
      take([...input.files]);
      input.value = ""; // Or choosing the same file again would go unnoticed.
    };
  }
  const mark = (isOver) => document.body.classList.toggle("dropping", isOver);
  addEventListener("paste", ({ clipboardData: { files } }) => files.length && take([...files]));
  addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || mark(false));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    mark(true);
  });
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    mark(false);
    drop(event.dataTransfer).catch((error) => warn(`What was dropped can't be read (${error.message}).`));
  });
}
