// JSON merge patches (RFC 7386), in which null deletes. Every change to a sheet is one, and so is its undoing.

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

export function merged(target, patch) {
  if (!isObject(patch)) return patch;
  const result = isObject(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}

// The least patch that turns `from` into `to`, or undefined if they are the same.
export function difference(from = null, to = null) {
  if (from === to) return undefined;
  if (!isObject(from) || !isObject(to)) return JSON.stringify(from) === JSON.stringify(to) ? undefined : to;
  const parts = Object.keys({ ...from, ...to }).map((key) => [key, difference(from[key], to[key])]);
  const differing = parts.filter(([, part]) => part !== undefined);
  return differing.length ? Object.fromEntries(differing) : undefined;
}
