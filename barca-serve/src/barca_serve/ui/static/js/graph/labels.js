// Fits text on a card. SVG has no ellipsis of its own.

import { visible } from "../dom.js";

const ALIKE_LETTERS = 12; // About as many as are sure to fit.
const pen = document.createElement("canvas").getContext("2d");

function fits(text, font, room) {
  pen.font = `${font} Inter, system-ui, sans-serif`;
  return pen.measureText(visible(text)).width <= room;
}

export function clip(text, font, room) {
  if (fits(text, font, room)) return text;
  const letters = [...text].slice(0, 60);
  while (!fits(`${letters.join("")}…`, font, room)) letters.pop();
  return `${letters.join("")}…`;
}

const wordsOf = (text) => text.match(/\p{Lu}?\p{Ll}+|\p{N}+|[^]/gu) ?? [];

/** A `clip` that keeps these texts apart: it leaves out the words that alike ones all have. */
export function clipApart(texts) {
  const alike = Map.groupBy(new Set(texts), (text) => text.slice(0, ALIKE_LETTERS));
  const shared = new Map();

  function sharedWords(start) {
    const inAll = (words, text) => new Set(wordsOf(text).filter((word) => words.has(word)));
    const all = alike.get(start);
    if (!shared.has(start)) shared.set(start, all.reduce(inAll, new Set(wordsOf(all[0]))));
    return shared.get(start);
  }

  return (text, font, room) => {
    const start = text.slice(0, ALIKE_LETTERS);
    if (alike.get(start).length === 1 || fits(text, font, room)) return clip(text, font, room);
    const [first, ...rest] = wordsOf(text);
    const own = rest.map((word) => (sharedWords(start).has(word) ? "…" : word));
    return clip(first.slice(0, 7) + own.join("").replace(/…+/g, "…"), font, room);
  };
}
