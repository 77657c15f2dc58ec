// The open photo: loading it, and keeping its sheet in step with the server's.

import { upcoming } from "./filters.js";
import { warn } from "./notices.js";
import { withUnsaved } from "./outbox.js";
import { picture } from "./pictures.js";
import { endTyping, select } from "./selection.js";
import { ask } from "./server.js";
import { labelAt, mostDoubtful } from "./sheet.js";
import { changed, remember, set, state } from "./state.js";

let onDisk = null;
let loading = null;

// Resolves when the photo that was last asked for is open. Those passed over on the way are not loaded.
export function open(id) {
  if (id === state.wanted && (loading || state.photo?.id === id)) return loading;
  endTyping();
  set({ wanted: id });
  remember("photo", id);
  return (loading ??= loadWanted().finally(() => (loading = null)));
}

async function loadWanted() {
  for (let id; (id = state.wanted) !== state.photo?.id;) {
    try {
      const shown = picture(id, "screen").then(decoded, (refusal) => ({ fault: refusal.message }));
      const [detail, image] = await Promise.all([ask("photo", { photo: id }), shown]);
      if (id === state.wanted) show(detail, image);
    } catch (refusal) {
      warn(refusal.message);
      return set({ wanted: state.photo?.id ?? null });
    }
  }
  const next = upcoming();
  if (next) picture(next, "screen");
}

async function decoded(address) {
  await Object.assign(new Image(), { src: address })
    .decode()
    .catch(() => {});
  return { address };
}

function show(detail, image) {
  const { row, width, height, given } = detail;
  onDisk = detail;
  set({ photo: { id: row.id, name: row.name, width, height, given, ...image }, answer: null, hovered: null });
  select({ box: null });
  receive(detail);
  select(mostDoubtful(state.sheet) ?? { box: null });
  refresh();
}

export function receiveRows(rows) {
  const newer = rows.filter((row) => !(state.rows.get(row.id)?.revision >= row.revision));
  for (const row of newer) state.rows.set(row.id, row);
  if (newer.length) changed("rows");
}

// Takes any photo's detail, in whatever order answers come. Without one, it shows the unsaved changes anew.
export function receive(detail) {
  if (detail) receiveRows([detail.row]);
  if (!onDisk) return;
  if (detail?.row.id === onDisk.row.id && detail.row.revision >= onDisk.row.revision) onDisk = detail;
  set({ sheet: withUnsaved(onDisk.row.id, onDisk.sheet) });
  const { box, phrase } = state.selection;
  if ((box || phrase) && !labelAt(state.sheet, state.selection)) select({ box: box in state.sheet.boxes ? box : null });
}

// Catches up with what another tab did to it.
export function refresh() {
  if (onDisk && state.rows.get(onDisk.row.id).revision > onDisk.row.revision) reload();
}

export const reload = () => ask("photo", { photo: onDisk.row.id }).then(receive, () => {});
