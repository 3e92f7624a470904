// Data that a page shows when it arrives, and does not wait for.

import { get } from "./api.js";

/**
 * Returns `ask(params)`, which gives { data }, { problem, tryAgain }, or {} until the answer is
 * there. It asks the server again only when the params are other ones.
 */
export function lazy(path, redraw, fetcher = get) {
  let [asked, answer] = [null, {}];

  function tryAgain() {
    asked = null;
    redraw();
  }

  async function load(params, name) {
    const found = await fetcher(path, params).then(
      (data) => ({ data }),
      (problem) => ({ problem, tryAgain }),
    );
    if (asked !== name) return;
    answer = found;
    redraw();
  }

  return (params) => {
    const name = JSON.stringify(params);
    if (name !== asked) {
      [asked, answer] = [name, {}];
      load(params, name);
    }
    return answer;
  };
}
