// Making and updating elements, and putting numbers into words. Text only ever enters the page as text.

export const $ = (id) => document.getElementById(id);

// `h("p.note.quiet", { title }, child, ...)`. Children that are null, false or empty are left out.
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), { className: classes.join(" ") }, properties);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
  return element;
}

export function fromTemplate(id) {
  return $(id).content.firstElementChild.cloneNode(true);
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const looks = new WeakMap();

// Whether the values are other than last time, so that of hundreds of elements only the changed ones are touched.
export function looksDifferent(element, ...values) {
  const [before, now] = [looks.get(element), values.join("\n")];
  looks.set(element, now);
  return before !== now;
}

// Leaves alone what a person is typing.
export function setValue(input, value) {
  if (!input.dataset.typed) input.value = value;
}

// Gives `parent` a child for each [key, item]. A key keeps its element, and so its focus and a click under way.
export function sync(parent, entries, create, update) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const wanted = new Set(entries.map(([key]) => key));
  for (const [key, child] of old) if (!wanted.has(key)) child.remove();
  let next = parent.firstElementChild;
  for (const [key, item] of entries) {
    const child = old.get(key) ?? create(key, item);
    if (!old.has(key)) child.dataset.key = key;
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
    update(child, item, key);
  }
}

export const number = (count) => count.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.round(seconds) % 60).padStart(2, "0")}`;
export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
