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
  history.replaceState(null, "", link(page, params));
}

export function current() {
  const [page, search] = location.hash.slice(2).split("?");
  return { page: page || "graph", params: Object.fromEntries(new URLSearchParams(search)) };
}
