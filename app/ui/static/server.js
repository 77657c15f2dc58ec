// Requests to `deixis ui`.

const token = location.hash.slice(1);

export class Refusal extends Error {
  // `status` is 0 if no answer came.
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  // Whether it is about the server or its disk, and not about what was asked.
  get isPassing() {
    return [0, 403, 503].includes(this.status);
  }
}

// Resolves to a picture's blob, or to JSON. Fields other than strings are sent as JSON.
export async function ask(action, fields = {}, files = []) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    body.append(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  for (const file of files) body.append("file", file, file.name);
  let response, content;
  try {
    response = await fetch(action, { method: "POST", body, headers: { "Deixis-Token": token } });
    content = await (response.headers.get("Content-Type") === "image/jpeg" ? response.blob() : response.json());
  } catch {
    throw new Refusal("deixis is not answering.", 0);
  }
  if (!response.ok) throw new Refusal(content.error, response.status);
  return content;
}
