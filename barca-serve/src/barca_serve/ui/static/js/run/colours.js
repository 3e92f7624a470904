// Shows a terminal's colours and bold type. Its other escape sequences are left out.

import { h } from "../dom.js";

// Captures the parameters of a sequence that sets the style.
const ESCAPE = /\x1b\[([\d;:]*)m|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)/;
const NAMES = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", "plain"];

/** The named colour that is nearest to one of 256, since only those suit both themes. */
function fromPalette(number) {
  if (number < 16 || number > 231) return NAMES[number < 16 ? number % 8 : 0];
  return fromParts([36, 6, 1].map((unit) => Math.floor((number - 16) / unit) % 6));
}

function fromParts(parts) {
  const middle = (Math.max(...parts) + Math.min(...parts)) / 2;
  return NAMES[parts.reduce((sum, part, place) => sum + (part > middle ? 2 ** place : 0), 0)];
}

function restyled(style, parameters) {
  const codes = parameters.replace("::", ":").split(/[;:]/).map(Number);
  while (codes.length) {
    const code = codes.shift();
    if (code === 38 || code === 48) {
      const colour =
        codes.shift() === 5 ? fromPalette(codes.shift()) : fromParts(codes.splice(0, 3));
      if (code === 38) style = { ...style, colour };
    } else if (code === 0) style = {};
    else if (code === 1 || code === 22) style = { ...style, bold: code === 1 };
    else if ((code >= 30 && code <= 39) || (code >= 90 && code <= 97))
      style = { ...style, colour: NAMES[code % 10] };
  }
  return style;
}

export function coloured(line) {
  let style = {};
  return line.split(ESCAPE).map((part, place) => {
    if (place % 2) {
      if (part !== undefined) style = restyled(style, part);
      return null;
    }
    const attributes = { "data-colour": style.colour, class: style.bold && "bold" };
    return part && (style.colour || style.bold) ? h("span", attributes, part) : part;
  });
}

export const uncoloured = (line) =>
  line
    .split(ESCAPE)
    .filter((_, place) => place % 2 === 0)
    .join("");
