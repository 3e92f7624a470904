// A run's steps: when each ran, and why those that failed did.

import { h } from "../dom.js";
import { count, duration, plural, shortName } from "../format.js";
import { icon } from "../icons.js";
import { look } from "../states.js";
import { card, empty, nodeLink, progress } from "../widgets.js";
import { isGoing, stepId } from "./names.js";

const MOST_FAILURES = 5;
const MOST_KEYS = 10;

/** Of the steps of one node that failed alike. The message is the first one's. */
function failure([step, ...others]) {
  const keys = [step, ...others].slice(0, MOST_KEYS).map((each) => each.partition_key);
  const title = others.length
    ? [nodeLink(step.node_id), ` failed for ${plural(others.length + 1, "key")}`]
    : [nodeLink(step.node_id, shortName(stepId(step))), " failed"];
  const line = (text) => h("span", { class: /^[\s|]*File "/.test(text) && "frame" }, text, "\n");
  return h(
    "section.card.failure",
    { "data-tone": "bad" },
    h("header", h("h2", title), step.attempts > 1 && `after ${step.attempts} attempts`),
    others.length > 0 && h("p.keys.muted", keys.join(" · "), others.length >= MOST_KEYS && " …"),
    h("p.message", step.error),
    step.error_traceback &&
      h("pre.traceback", { tabindex: 0 }, step.error_traceback.trimEnd().split("\n").map(line)),
  );
}

/** The first few failures, or that of the chosen step. */
export function failures(steps, chosen) {
  const all = steps.filter((step) => step.status === "failed");
  const alike = [...Map.groupBy(all, (step) => step.failure_group).values()];
  const mine = all.filter((step) => stepId(step) === chosen);
  const shown = mine.length ? [mine] : alike.slice(0, MOST_FAILURES);
  const more = all.length - shown.flat().length;
  return [
    shown.map(failure),
    more > 0 && h("p.muted", `${count(more)} more failed. Choose one in the timeline to see why.`),
  ];
}

export function timeline({ run, steps, truncated }, chosen, onChoose) {
  if (!steps.length) {
    const ended = run.status === "success" ? "Nothing had to run" : "No step ran to its end";
    return card(h("h2", "Timeline"), empty(isGoing(run) ? "No step has started yet" : ended));
  }
  const ordered = steps.toSorted((a, b) => a.started - b.started);
  const begin = ordered[0].started;
  const span = Math.max(...steps.map((step) => step.started + step.elapsed_seconds)) - begin;
  const share = (seconds) => `${((99.5 * seconds) / (span || 1)).toFixed(2)}%`;

  function row(step) {
    const { label, tone, icon: symbol } = look(step.status);
    const id = stepId(step);
    const ran = step.attempts > 0;
    const attributes = {
      "data-tone": tone,
      "aria-pressed": id === chosen,
      "aria-label": `${shortName(id)}: ${label}`,
      title: [id, step.error ?? step.detail].filter(Boolean).join("\n"),
      tabindex: id === (chosen || stepId(ordered[0])) ? 0 : -1,
      onclick: () => onChoose(id === chosen ? "" : id),
    };
    return h(
      "button",
      attributes,
      icon(symbol),
      h("span.step", shortName(id)),
      h(
        "span.track",
        ran &&
          h("i", {
            style: { left: share(step.started - begin), width: share(step.elapsed_seconds) },
          }),
      ),
      h("span.muted.right", ran ? duration(step.elapsed_seconds) : label),
      step.progress && progress(step.progress),
    );
  }

  function onkeydown(event) {
    const next = { ArrowUp: event.target.previousSibling, ArrowDown: event.target.nextSibling }[
      event.key
    ];
    if (!next) return;
    event.preventDefault();
    next.focus();
  }

  const summary = `${truncated ? "The first " : ""}${plural(steps.length, "step")} over ${duration(span)}`;
  return card(
    [h("h2", "Timeline"), h("span.muted", summary)],
    h("div.timeline", { onkeydown }, ordered.map(row)),
  );
}
