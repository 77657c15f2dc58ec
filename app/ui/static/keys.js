// Joins the commands to the keyboard and to buttons, and shows their keys.

import { COMMANDS } from "./commands.js";
import { $, h } from "./dom.js";
import { on, state } from "./state.js";

const NAMES = { ArrowLeft: "←", ArrowUp: "↑", ArrowDown: "↓", ArrowRight: "→" };
const BY_ID = Object.assign({}, ...Object.values(COMMANDS));
const IS_MAC = navigator.platform.startsWith("Mac");

// Shift is left out for a sign or a digit, since layouts differ in which need it.
function nameOf({ key, code, ctrlKey, metaKey, altKey, shiftKey }) {
  const isLetter = /^\p{L}$/u.test(key);
  const letter = /^[a-z]$/i.test(key) ? key.toUpperCase() : code.replace("Key", ""); // For other alphabets.
  const modifiers = [
    (ctrlKey || metaKey) && "Ctrl",
    altKey && "Alt",
    shiftKey && (isLetter || key.length > 1) && "Shift",
  ];
  return [...modifiers, isLetter ? letter : (NAMES[key] ?? key)].filter(Boolean).join("+");
}

function shownKeys({ keys, shown = keys }) {
  return shown.map((name) => (IS_MAC ? name.replace("Ctrl+", "⌘").replace("Alt+", "⌥") : name));
}

function onKey(event) {
  const { target, key } = event;
  if (!key || document.querySelector("dialog[open]")) return;
  if (target.matches("input, textarea, select")) {
    if (key === "Escape" || (key === "Enter" && target.matches("select"))) {
      event.preventDefault();
      target.blur();
    }
    return;
  }
  if (key === "Enter" && target.matches("button")) return;
  const name = nameOf(event);
  const command = Object.values(BY_ID).find(({ keys }) => keys.includes(name));
  if (!command) return;
  event.preventDefault();
  if (command.when() && (command.repeats || !event.repeat)) command.run(command.keys.indexOf(name));
}

// What the mouse has used gives up the focus, or Enter and the arrows would go to it.
function releaseFocusAfterMouse() {
  let isByMouse = false;
  addEventListener("pointerdown", () => (isByMouse = true), true);
  addEventListener("keydown", () => (isByMouse = false), true);
  addEventListener(
    "click",
    ({ target }) => isByMouse && !target.closest("dialog") && target.closest("button")?.blur(),
    true,
  );
  addEventListener("change", ({ target }) => isByMouse && target.matches("#filters select") && target.blur());
}

function listKeys() {
  for (const [group, commands] of Object.entries(COMMANDS)) {
    const rows = Object.values(commands).map((command) =>
      h(
        "div",
        {},
        h("dt", {}, command.title),
        h(
          "dd",
          {},
          shownKeys(command).map((name) => h("kbd", {}, name)),
        ),
      ),
    );
    $("mouse-help").before(h("section", {}, h("h3", {}, group), h("dl", {}, rows)));
  }
}

export function startKeys() {
  const buttons = [...document.querySelectorAll("[data-command]")].map((each) => [each, BY_ID[each.dataset.command]]);
  for (const [button, command] of buttons) {
    const [key] = shownKeys(command);
    button.title = `${command.title} (${key})`;
    if (button.matches(".icon")) button.ariaLabel = command.title;
    if (button.matches(".keyed")) button.append(h("kbd", { ariaHidden: true }, key));
    // The second half of a double click would accept or reject a photo that nobody has seen.
    button.onclick = ({ detail: clicks }) =>
      command.when() && (command.repeats || clicks < 2 || !button.closest("footer")) && command.run(0);
  }
  on("rows shown wanted sheet selection history models search isBare showsMasks classes", () => {
    for (const [button, command] of buttons) button.disabled = !command.when();
    $("hide").ariaPressed = state.isBare;
    Object.assign($("masks"), { ariaPressed: state.showsMasks, hidden: !state.data.has_masks });
  });
  addEventListener("keydown", onKey);
  releaseFocusAfterMouse();
  listKeys();
}
