// Passing messages. A warning stays longer, and none goes while the pointer is on it.

import { $, h } from "./dom.js";

const MOST = 3;

function show(lines, role, seconds) {
  const close = h("button.plain", { ariaLabel: "Dismiss", onclick: () => notice.remove() }, "×");
  const notice = h(
    "div.notice",
    { role },
    h(
      "div",
      {},
      lines.map((line) => h("p", {}, line)),
    ),
    close,
  );
  const others = [...$("notices").children].filter((each) => each.textContent !== notice.textContent);
  $("notices").replaceChildren(...others.slice(1 - MOST), notice);
  const expire = () => (notice.matches(":hover") ? setTimeout(expire, 1000) : notice.remove());
  setTimeout(expire, 1000 * seconds);
}

export const tell = (...lines) => show(lines, "status", 5);
export const warn = (...lines) => show(lines, "alert", 30);
export const dismiss = () => $("notices").replaceChildren();
