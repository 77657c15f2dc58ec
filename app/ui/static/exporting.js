// The dialog that writes the review as a data set.

import { onSubmit, report, showChoice } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { ask } from "./server.js";
import { on, state } from "./state.js";

const count = () => showChoice($("export-form"));

export function showExport() {
  count();
  fill($("exported"));
  $("exporting").showModal();
}

export function startExport() {
  const { formats, format: opened, export_to: start } = state.data;
  const [format, folder] = [$("export-format"), $("export-folder")];
  fill(
    format,
    formats.map(({ name, title, phrases }) => h("option", { value: name }, phrases ? title : `${title} (no phrases)`)),
  );
  format.value = (formats.find(({ title }) => opened.startsWith(title)) ?? formats.find(({ phrases }) => phrases)).name;
  let suggested = "";
  format.onchange = () => {
    if (folder.value === suggested) folder.value = suggested = `${start}-${format.value}`;
  };
  format.onchange();
  on("rows", () => $("exporting").open && count());
  onSubmit($("export-form"), $("exported"), "Writing", async () => {
    report(
      $("exported"),
      await ask("export", { to: format.value, out: folder.value, unreviewed: $("export-unreviewed").checked }),
    );
  });
}
