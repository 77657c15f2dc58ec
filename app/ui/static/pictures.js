// Photos' pictures. They need the token, so an <img> can't fetch them itself.

import { ask } from "./server.js";

const KEPT = { thumbnail: 600, screen: 8, zoomed: 2 };
const caches = { thumbnail: new Map(), screen: new Map(), zoomed: new Map() };

// Resolves to an address for an <img>.
export function picture(photo, size) {
  const cache = caches[size];
  const address = cache.get(photo) ?? ask("picture", { photo, size }).then(URL.createObjectURL);
  address.catch(() => cache.delete(photo));
  cache.delete(photo);
  cache.set(photo, address);
  if (cache.size > KEPT[size]) {
    const [oldest, its] = cache.entries().next().value;
    cache.delete(oldest);
    its.then(URL.revokeObjectURL, () => {});
  }
  return address;
}
