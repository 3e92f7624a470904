// The live definition and the earlier ones, each with how it differs from the one before.

import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, card, empty, hash, time } from "../widgets.js";

const LINES = { "+": "ins", "-": "del", " ": "span" };

function diff({ name, change, diff: text }) {
  const line = (text, n) =>
    text[0] === "@" ? n > 0 && h("span.muted", "  ⋯") : h(LINES[text[0]], text);
  return [
    h("h3", h("code", name), ` ${change}`),
    h("pre.diff", { tabindex: 0 }, text.split("\n").map(line)),
  ];
}

function whatChanged(definition, before) {
  if (!before) return "first definition";
  const moved = definition.location !== before.location;
  const edited = definition.definition_hash !== before.definition_hash;
  return moved && edited ? "moved and edited" : moved ? "moved" : "edited";
}

export function definitionsTab({ params, change }) {
  const chosen = () => Number(params.definition ?? 0);

  function entry(definition, place, all) {
    const onclick = () => change({ definition: place });
    return h(
      "button",
      { onclick, "aria-current": place === chosen() },
      h(
        "span.row",
        badge(definition.live ? "live" : "superseded"),
        hash(definition.definition_hash),
      ),
      h("code", definition.location),
      h(
        "small",
        whatChanged(definition, all[place + 1]),
        " · ",
        time(definition.created_at) ?? "not run yet",
      ),
    );
  }

  return {
    async load(node) {
      const place = Math.min(chosen(), node.definitions.length - 1);
      if (place < 0) return { place };
      return { place, ...(await get("ui/api/changes", { id: node.id, definition: place })) };
    },
    view(node, { place, changes }) {
      if (place < 0) return h("section.card", empty("No definition is on record"));
      const [definition, before] = node.definitions.slice(place);
      const moved = before && before.location !== definition.location;
      return h(
        "div.columns.list-first",
        h("div.card.versions", node.definitions.map(entry)),
        h(
          "div.stack",
          before &&
            card(
              h("h2", "Changes from the definition before"),
              moved &&
                h(
                  "p.moved",
                  "Moved from ",
                  h("code", before.location),
                  " to ",
                  h("code", definition.location),
                ),
              changes.map(diff),
              !moved &&
                !changes.length &&
                h(
                  "p.moved",
                  "The source is the same. Its inputs or the values that it closes over differ.",
                ),
            ),
          card(
            [h("h2", "Source"), h("code.muted", definition.location)],
            h("pre", { tabindex: 0 }, definition.source),
          ),
        ),
      );
    },
  };
}
