// A small plot for each number that a node's steps have noted.

import { link } from "../address.js";
import { h, svg } from "../dom.js";
import { figure, parseTime } from "../format.js";
import { lazy } from "../lazy.js";
import { card, errorNotice } from "../widgets.js";

const MOST_PLOTS = 12;
const DENSE = 60; // Points. More than that are drawn small.

/** `points` are in the order of their places, and each has a number under this name. */
function plot(name, points) {
  const numbers = points.map((point) => point.notes[name]);
  const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
  const [first, last] = [points[0], points.at(-1)];
  const share = (part, whole) => `${whole ? (100 * part) / whole : 50}%`;
  const x = (point) => share(point.place - first.place, last.place - first.place);
  const y = (point) => share(most - point.notes[name], most - least);
  const line = (from, to) => svg("line", { x1: x(from), y1: y(from), x2: x(to), y2: y(to) });
  const lines = (series) => series.slice(1).map((point, before) => line(series[before], point));
  // A trial is no part of the node's own course.
  const course = points.filter((point) => !point.trial);
  const r = points.length > DENSE ? 1.5 : 3.5;
  const dot = (point) =>
    svg(
      "a",
      { href: link("run", { id: point.run_id }), tabindex: -1 },
      svg("title", `${point.notes[name]}${point.trial ? " (trial)" : ""}\n${point.label}`),
      svg("circle", { cx: x(point), cy: y(point), r, class: point.trial && "trial" }),
    );
  const range = `${figure(least)} to ${figure(most)}`;
  return h(
    "figure.plot",
    h("figcaption", h("b", name), h("span.muted", range)),
    svg(
      "svg",
      { role: "img", "aria-label": `${name}: ${range}` },
      [...Map.groupBy(course, (point) => point.series).values()].map(lines),
      points.map(dot),
    ),
    h("footer.muted", h("span", first.tick), h("span", last.tick)),
  );
}

function plots(points, legend) {
  const names = new Set(points.flatMap((point) => Object.keys(point.notes ?? {})));
  const drawn = [...names]
    .map((name) => [name, points.filter((point) => typeof point.notes?.[name] === "number")])
    .filter(([, noted]) => noted.length > 1)
    .slice(0, MOST_PLOTS)
    .map(([name, noted]) => plot(name, noted));
  const heading = [h("h2", "Notes"), legend && h("span.muted", legend)];
  return drawn.length > 0 && card(heading, h("div.plots", drawn));
}

function overTime(results) {
  const points = results.toReversed().map((result, place) => {
    const label = parseTime(result.created_at).toLocaleString();
    return { ...result, place, label, tick: label };
  });
  return plots(points, results.some((result) => result.trial) && "A ring is a trial.");
}

/** Returns a view of a node's notes: over time, or for a partitioned node, over its keys. */
export function notePlotter(redraw) {
  const ask = lazy(redraw);
  return ({ id, active, partitioned, partitions, pinned, materializations: results }) => {
    if (!(active && partitioned)) return overTime(results.filter((result) => !result.partition));
    if (!results.some((result) => result.notes)) return null;
    const version = [results[0].run_id, partitions, pinned];
    const { data, problem } = ask("ui/api/notes", { id }, version);
    if (problem) return errorNotice(problem);
    return data && plots(data.points, data.truncated && "Only some of its newest keys are drawn.");
  };
}
