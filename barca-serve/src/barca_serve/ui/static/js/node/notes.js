// A small plot for each number that a node's steps have noted.

import { link } from "../address.js";
import { h, svg } from "../dom.js";
import { figure, parseTime } from "../format.js";
import { card } from "../widgets.js";

const MOST_PLOTS = 12;

/** `results` are in the order of the axis, and each has a number under this name. */
function plot(name, results, labelOf) {
  const numbers = results.map((result) => result.notes[name]);
  const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
  const x = (place) => `${(100 * place) / (results.length - 1)}%`;
  const y = (place) => `${most > least ? (100 * (most - numbers[place])) / (most - least) : 50}%`;
  // A trial is no part of the node's own course.
  const course = [...results.keys()].filter((place) => !results[place].trial);
  const line = (to, n) => svg("line", { x1: x(course[n]), y1: y(course[n]), x2: x(to), y2: y(to) });
  const dot = (result, place) =>
    svg(
      "a",
      { href: link("run", { id: result.run_id }), tabindex: -1 },
      svg("title", `${numbers[place]}${result.trial ? " (trial)" : ""}\n${labelOf(result)}`),
      svg("circle", { cx: x(place), cy: y(place), r: 3.5, class: result.trial && "trial" }),
    );
  const range = `${figure(least)} to ${figure(most)}`;
  return h(
    "figure.plot",
    h("figcaption", h("b", name), h("span.muted", range)),
    svg(
      "svg",
      { role: "img", "aria-label": `${name}: ${range}` },
      course.slice(1).map(line),
      results.map(dot),
    ),
    h("footer.muted", h("span", labelOf(results[0])), h("span", labelOf(results.at(-1)))),
  );
}

/** Over time, or for a partitioned node, over the keys of its current results. */
export function notePlots({ materializations, partitioned }) {
  const byKey = (a, b) => a.partition.localeCompare(b.partition, "en", { numeric: true });
  const results = partitioned
    ? materializations.filter((result) => result.current && result.partition).sort(byKey)
    : materializations.toReversed();
  const labelOf = (result) => result.partition ?? parseTime(result.created_at).toLocaleString();
  const names = new Set(results.flatMap((result) => Object.keys(result.notes ?? {})));
  const plots = [...names]
    .map((name) => [name, results.filter((result) => typeof result.notes?.[name] === "number")])
    .filter(([, noted]) => noted.length > 1)
    .slice(0, MOST_PLOTS)
    .map(([name, noted]) => plot(name, noted, labelOf));
  const legend = results.some((result) => result.trial) && h("span.muted", "A ring is a trial.");
  return plots.length > 0 && card([h("h2", "Notes"), legend], h("div.plots", plots));
}
