// The small pieces that pages share.

import { link } from "./address.js";
import { h } from "./dom.js";
import { count, parseTime, relative, shortName } from "./format.js";
import { icon } from "./icons.js";
import { NODE_STATES, look } from "./states.js";

export function badge(state) {
  const { label, tone, icon: name } = look(state);
  return h("span.badge", { "data-tone": tone }, icon(name), label);
}

export const button = (label, onclick, { symbol, ...attributes } = {}) =>
  h("button", { onclick, "data-key": label, ...attributes }, symbol && icon(symbol), label);

export const iconButton = (symbol, label, onclick) =>
  h("button.quiet", { onclick, "aria-label": label, title: label }, icon(symbol));

export const nodeLink = (id, text) =>
  h("a", { href: link("node", { id }), title: id }, text ?? shortName(id));
export const runLink = (id, text = h("code", id)) => h("a", { href: link("run", { id }) }, text);
export const hash = (digest) => h("code.muted", { title: digest }, digest.slice(0, 8));

export function time(text) {
  if (!text) return null;
  const date = parseTime(text);
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, relative(date));
}

/** One of the server's sentences, with its `commands` set as code. */
export const prose = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", part) : part));

export function notice(tone, title, ...rest) {
  return h("div.notice", { "data-tone": tone }, h("strong", title), rest);
}

export function errorNotice({ error, remediation, file, line }) {
  const place = file && [file, line].filter(Boolean).join(":");
  return notice(
    "bad",
    error,
    place && !error.includes(place) && h("p", h("code", place)),
    remediation && h("p", prose(remediation)),
  );
}

export const empty = (title, hint) =>
  h("div.empty", h("strong", title), hint && h("p", prose(hint)));

export const card = (title, ...body) => h("section.card", h("header", title), body);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

/** `columns` are [heading, cell(row), class]. `key` tells rows apart across updates. */
export function table(columns, rows, key) {
  // On a phone a row is a block, in which each cell says what it is.
  const labels = columns.map(([heading]) => typeof heading === "string" && heading);
  const cells = (row) =>
    columns.map(([, cell, style], n) =>
      h("td", { class: style, "data-label": labels[n] }, cell(row)),
    );
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([heading, , style]) => h("th", { class: style }, heading)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) => h("tr", { "data-key": key?.(row) }, cells(row))),
      ),
    ),
  );
}

export function pager(offset, size, total, onMove) {
  if (total <= size && !offset) return null;
  return h(
    "div.pager",
    h(
      "span.muted",
      `${count(Math.min(offset + 1, total))}–${count(Math.min(offset + size, total))} of ${count(total)}`,
    ),
    button("Previous", () => onMove(Math.max(0, offset - size)), { disabled: !offset }),
    button("Next", () => onMove(offset + size), { disabled: offset + size >= total }),
  );
}

export const searchBox = (label, value, onInput, attributes) =>
  h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    value,
    oninput: (event) => onInput(event.target.value),
    ...attributes,
  });

/** `options` are [value, text]. */
export const select = (label, value, options, onChange) =>
  h(
    "select",
    { "aria-label": label, onchange: (event) => onChange(event.target.value) },
    options.map(([option, text]) =>
      h("option", { value: option, selected: option === (value ?? "") }, text),
    ),
  );

export function countStates(nodes) {
  const counts = {};
  for (const { state } of nodes) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}

/** A legend of states that is also a filter. */
export function stateChips(counts, chosen, onChoose) {
  const states = new Set([...NODE_STATES, ...Object.keys(counts)]);
  const chip = (state) => {
    const { label, tone, icon: name } = look(state);
    const onclick = () => onChoose(state === chosen ? "" : state);
    const attributes = {
      "data-tone": tone,
      "data-key": state,
      "aria-pressed": state === chosen,
      onclick,
    };
    return h("button.chip", attributes, icon(name), label, " ", h("b", count(counts[state] ?? 0)));
  };
  const shown = [...states].filter((state) => counts[state] || state === chosen);
  return h("div.chips", { role: "group", "aria-label": "Filter by state" }, shown.map(chip));
}

/** What a step has said with `progress`. It need not know its total. */
export const progress = ({ done, total }) =>
  h(
    "span.row",
    total > 0 && h("progress", { value: done, max: total }),
    total ? `${count(done)} of ${count(total)}` : `${count(done)} done`,
  );

export const commas = (items) => items.map((item, n) => [n > 0 && ", ", item]);

export function matches(node, text = "") {
  const wanted = text.trim().toLowerCase();
  return node.id.toLowerCase().includes(wanted) || node.name.toLowerCase().includes(wanted);
}
