// Some of a node's results side by side, as `barca compare` has them.

import { getBlob } from "../api.js";
import { h } from "../dom.js";
import { size, textOf } from "../format.js";
import { lazy } from "../lazy.js";
import { badge, card, empty, errorNotice, hash, runLink, time } from "../widgets.js";

export const resultName = (result) => `${result.run_hash} ${result.content_hash} ${result.run_id}`;

export function standing(result) {
  if (result.pinned) return "pinned";
  return result.current ? "current" : result.trial ? "trial" : "superseded";
}

const namesIn = (objects) => [...new Set(objects.flatMap((each) => Object.keys(each ?? {})))];

/** Each is [heading, text(result)]. */
function rowsOf(results, { parameters, definition_hash }) {
  const defaults = Object.fromEntries(parameters.map((each) => [each.name, each]));
  const parameter = (name) => (result) => {
    if (name in result.params) return textOf(result.params[name]);
    // Other code may have had another default, and so may code that reads it from a file.
    const isKnown = name in defaults && result.definition_hash === definition_hash;
    return isKnown && !defaults[name].default_may_vary ? textOf(defaults[name].default) : "default";
  };
  const note = (name) => (result) => textOf(result.notes[name]);
  const value = (result) =>
    "value" in result
      ? textOf(result.value)
      : `${result.format}, ${size(result.size_bytes)}, ${result.content_hash.slice(0, 8)}`;
  return [
    ...namesIn([defaults, ...results.map((result) => result.params)]).map((name) => [
      [name, " ", h("small", "parameter")],
      parameter(name),
    ]),
    ...namesIn(results.map((result) => result.notes)).map((name) => [
      [name, " ", h("small", "note")],
      note(name),
    ]),
    ["Value", value],
  ];
}

function sideBySide(results, comparison) {
  const row = (heading, cells, differs) =>
    h(
      "tr",
      { class: differs && "differs" },
      h("th", heading),
      cells.map((cell) => h("td", cell)),
    );
  const compared = ([heading, text]) => {
    const texts = results.map(text);
    return row(
      heading,
      texts.map((each) => h("code", each)),
      new Set(texts).size > 1,
    );
  };
  const head = (result) => [
    badge(result.standing),
    h(
      "small",
      runLink(result.run_id, time(result.created_at)),
      result.partition && ` · ${result.partition}`,
    ),
  ];
  const definitions = results.map((result) => result.definition_hash);
  return h(
    "div.data.comparison",
    { tabindex: 0 },
    h(
      "table",
      row("", results.map(head)),
      rowsOf(results, comparison).map(compared),
      row("Code", definitions.map(hash), new Set(definitions).size > 1),
      row(
        ["Differs in", " ", h("small", "from before")],
        results.map(({ differs }) => differs && (differs.join(", ") || "nothing")),
      ),
    ),
  );
}

/** Keeps integers that a JavaScript number would round, in the browsers that can. */
async function getExactly(path, params) {
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  const revive = (_, value, found) =>
    found && isRounded(value) ? JSON.rawJSON(found.source) : value;
  return JSON.parse(await (await getBlob(path, params)).text(), revive);
}

/** Returns a view of (node, some of its `materializations`). */
export function comparer(redraw) {
  const ask = lazy(redraw, getExactly);
  return (node, chosen) => {
    const params = { id: node.id, results: chosen.map(resultName).join("\n") };
    const { data, problem } = ask("ui/api/comparison", params, node.definitions[0]?.definition_hash);
    const compared = new Map(data?.results.map((result) => [resultName(result), result]));
    const results = chosen
      .filter((result) => compared.has(resultName(result)))
      .map((result) => ({ ...compared.get(resultName(result)), standing: standing(result) }));
    return card(
      [h("h2", "Side by side"), h("span.muted", "Tick results below to compare others.")],
      problem ? errorNotice(problem) : data ? sideBySide(results, data) : empty("Loading…"),
    );
  };
}
