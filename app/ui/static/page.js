// Starts the page.

import { startAbout } from "./about.js";
import { startBars } from "./bars.js";
import { startBoxList } from "./boxlist.js";
import { startClasses } from "./classes.js";
import { startDialogs } from "./dialogs.js";
import { $, setText } from "./dom.js";
import { startDropping } from "./dropping.js";
import { startEditor } from "./editor.js";
import { startExport } from "./exporting.js";
import { startFilters } from "./filters.js";
import { startKeys } from "./keys.js";
import { startMasks } from "./masks.js";
import { catchUp, keepUp } from "./news.js";
import { startOutbox } from "./outbox.js";
import { open, receive } from "./photo.js";
import { startPointer } from "./pointer.js";
import { startProposals } from "./proposals.js";
import { startReclassing } from "./reclassing.js";
import { startSearch } from "./search.js";
import { endTyping } from "./selection.js";
import { ask } from "./server.js";
import { startStage } from "./stage.js";
import { changed, on, remembered, render, state } from "./state.js";
import { startStrip } from "./strip.js";
import { startTeaching } from "./teaching.js";
import { startTraining } from "./training.js";
import { startView } from "./view.js";
import { captionIfTrying } from "./writing.js";

// A restarted server's address differs only after `#`, which by itself loads nothing. Unsaved changes stay in the tab.
let isRestarting = false;
addEventListener("hashchange", () => {
  isRestarting = true;
  location.reload();
});
addEventListener("beforeunload", (event) => {
  endTyping();
  if (state.unsaved && !isRestarting) event.preventDefault();
});

function openFirst() {
  if (state.wanted || !state.shown.length) return;
  const last = remembered("photo");
  open(
    state.rows.has(last) ? last : (state.shown.find((id) => state.rows.get(id).status === "open") ?? state.shown[0]),
  );
}

async function start() {
  state.data = await ask("start");
  const parts = [
    ...[startBars, startFilters, startStrip, startSearch, startView, startStage, startPointer, startClasses],
    ...[startBoxList, startEditor, startKeys, startDropping, startProposals, startMasks],
    ...[startDialogs, startAbout, startExport, startTraining, startTeaching, startReclassing],
  ];
  for (const part of parts) part();
  on("shown", openFirst);
  on("photo models", captionIfTrying);
  await catchUp();
  startOutbox(receive);
  changed("rows", "classes");
  render();
  document.body.classList.remove("starting");
  keepUp();
}

start().catch((error) => setText($("fault"), error.message));
