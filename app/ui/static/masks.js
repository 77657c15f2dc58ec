// The data's own masks. Each is a picture that fills its box, so it moves with the box as it does in an export.

import { ask } from "./server.js";
import { on, set, state } from "./state.js";

async function fetchMasks() {
  const { id } = state.photo;
  set({ masks: {} });
  const masks = await ask("masks", { photo: id }).catch(() => ({}));
  if (id === state.photo.id) set({ masks });
}

export const maskOf = ({ region }) => (state.showsMasks && state.masks[region]) || null;

export function startMasks() {
  if (state.data.has_masks) on("photo", fetchMasks);
}
