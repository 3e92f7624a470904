// Data that a page shows when it arrives, and does not wait for.

import { get } from "./api.js";

/**
 * Returns `ask(path, params, version)`, which gives { data }, { problem, tryAgain }, or {} until the
 * answer is there. It asks the server again only when one of the three is another.
 */
export function lazy(redraw, fetcher = get) {
  let [asked, answer] = [null, {}];

  function tryAgain() {
    asked = null;
    redraw();
  }

  async function load(path, params, name) {
    const found = await fetcher(path, params).then(
      (data) => ({ data }),
      (problem) => ({ problem, tryAgain }),
    );
    if (asked !== name) return;
    answer = found;
    redraw();
  }

  return (path, params, version) => {
    const name = JSON.stringify([path, params, version]);
    if (name !== asked) {
      [asked, answer] = [name, {}];
      load(path, params, name);
    }
    return answer;
  };
}
