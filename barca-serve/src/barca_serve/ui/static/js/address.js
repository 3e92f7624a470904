// Every view has an address after the "#", so it can be shared, and the server needs no prefix.

/** "?a=1&b=2", without the empty values. */
export function query(params = {}) {
  const given = Object.entries(params).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const link = (page, params) => `#/${page}${query(params)}`;

export function go(page, params) {
  location.hash = link(page, params);
}

/** Keeps a filter or a selection in the address, without opening the page again. */
export function remember(page, params) {
  history.replaceState(history.state, "", link(page, params));
}

const views = new Map();

/** An object that lasts as long as this entry in the browser's history, for Back to find again. */
export function keptView() {
  if (!history.state) history.replaceState(`${Math.random()}`, "");
  if (!views.has(history.state)) views.set(history.state, {});
  return views.get(history.state);
}

export function current() {
  const [page, search] = location.hash.slice(2).split("?");
  return { page: page || "graph", params: Object.fromEntries(new URLSearchParams(search)) };
}
