// Requests to the server, and the places on the page where their progress, answers and errors go.

const SLOW_SECONDS = 5;

export async function ask(action, photos = [], fields = {}) {
  const body = new FormData();
  for (const photo of photos) body.append("photo", photo);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  const request = { method: "POST", body, headers: { "Deixis-Token": location.hash.slice(1) } };
  const response = await fetch(action, request).catch(() => {
    throw new Error("No answer came. Check that `deixis ui` is still running, and that the photo has not moved.");
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

function paragraph(text) {
  return Object.assign(document.createElement("p"), { textContent: text });
}

export class Report {
  #element;
  #clock;
  #turn = 0;

  constructor(id) {
    this.#element = document.getElementById(id);
    this.#element.role = "status";
  }

  // The first line is the answer, and the rest are notes. Whatever was being waited for is dropped.
  say(...lines) {
    this.#turn += 1;
    clearInterval(this.#clock);
    this.#element.classList.remove("failed");
    this.#element.replaceChildren(...lines.filter(Boolean).map(paragraph));
  }

  fail(message) {
    this.say(message);
    this.#element.classList.add("failed");
    this.#element.firstChild.role = "alert";
  }

  // Shows progress until `answer` comes, then calls `use` with it, unless something newer has been said.
  async waitFor(doing, answer, use, whySlow = "A model's first answer takes longest, as it has to be loaded.") {
    this.say(`${doing}…`);
    const [turn, start, note] = [this.#turn, Date.now(), paragraph("")];
    note.ariaHidden = "true"; // Or a screen reader would count the seconds aloud.
    this.#element.append(Object.assign(document.createElement("progress"), { ariaLabel: doing }), note);
    this.#clock = setInterval(() => {
      const seconds = Math.round((Date.now() - start) / 1000);
      if (seconds >= SLOW_SECONDS) note.textContent = `${seconds} s. ${whySlow}`;
    }, 1000);
    try {
      const content = await answer;
      if (turn !== this.#turn) return;
      this.say();
      use(content);
    } catch (error) {
      if (turn === this.#turn) this.fail(error.message);
    }
  }
}
