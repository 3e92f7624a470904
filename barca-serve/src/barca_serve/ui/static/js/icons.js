// Line icons on a grid of 16. States differ in shape as well as in colour.

import { svg } from "./dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
export const PATHS = {
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4 4l8 8M12 4l-8 8",
  stale: "M8 3v6M8 12.4v.2",
  ring: "M8 3.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9",
  half: "M8 3a5 5 0 1 0 5 5H8z",
  question: "M5.5 5.8a2.5 2.5 0 1 1 3.6 2.3c-.8.4-1.1.9-1.1 1.5M8 12.4v.2",
  bolt: "M9 2L4 9h4l-1 5 5-7H8z",
  dash: "M4 8h8",
  spin: "M8 2.5A5.5 5.5 0 1 1 2.5 8",
  clock: `${RING}M8 5v3l2 1.5`,
  pin: "M6 2.5h4l-.5 4 2.5 3H4l2.5-3zM8 9.5V14",
  play: "M5 3.5v9L12.5 8z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  refresh: "M13 8a5 5 0 1 1-1.6-3.7M12.5 2v3h-3",
  focus: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  slash: "M6.5 2.5L10 6.5 6 9.5l3.5 4",
  lock: "M4 7.5h8V13H4zM5.8 7.5V5a2.2 2.2 0 0 1 4.4 0v2.5",
  sliders: "M2.5 5h11M2.5 11h11M6 3v4M10.5 9v4",
  camera: "M2.5 5h2.7l1-1.5h3.6l1 1.5h2.7v7.5h-11zM8 6.7a1.8 1.8 0 1 0 0 3.6 1.8 1.8 0 0 0 0-3.6",
  plus: "M8 3.5v9M3.5 8h9",
  moon: "M13.5 9.5a5.8 5.8 0 1 1-7-7 4.8 4.8 0 0 0 7 7",
};

export function icon(name) {
  const attributes = { viewBox: "0 0 16 16", "aria-hidden": true, "data-icon": name };
  return svg("svg.icon", attributes, svg("path", { d: PATHS[name] }));
}
