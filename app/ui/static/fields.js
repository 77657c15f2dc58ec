// Fields that save as they are left. Enter leaves one, and Escape leaves it as it was.

import { changed, set } from "./state.js";

export function saveOnLeaving(field, save) {
  field.oninput = () => {
    field.dataset.typed = "yes";
    set({ typing: true });
  };
  field.onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") delete field.dataset.typed;
    field.blur();
  };
  field.onblur = () => {
    const wasTyped = field.dataset.typed;
    delete field.dataset.typed;
    if (wasTyped) save(field.value.trim().replace(/\s+/g, " "));
    set({ typing: false });
    changed("fields");
  };
  return field;
}
