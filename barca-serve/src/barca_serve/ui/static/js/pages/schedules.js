// The scheduled nodes: when each fires next, how it has been doing, and pause and resume.

import { act } from "../actions.js";
import { link } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { parseTime } from "../format.js";
import { badge, button, empty, nodeLink, notice, runLink, table, time } from "../widgets.js";

const SKIPS = {
  in_flight: "A tick was skipped: the previous run was still going",
  not_loaded: "A tick was skipped: its file does not load",
};

function note(job) {
  if (job.paused)
    return job.paused_until && `Until ${parseTime(job.paused_until).toLocaleString()}`;
  return job.failing
    ? "Stopped until it is run, or its code or input changes"
    : SKIPS[job.skip_reason];
}

function toggle(job) {
  const [label, symbol, verb] = job.paused
    ? ["Resume", "play", "resume"]
    : ["Pause", "pause", "pause"];
  const onclick = () => act("POST", `schedule/${encodeURIComponent(job.id)}/${verb}`);
  // One key for both, so that the button keeps the focus.
  return button(label, onclick, {
    symbol,
    class: "acts small",
    "data-key": "toggle",
    "aria-label": `${label} ${job.name}`,
  });
}

const COLUMNS = [
  ["Node", (job) => [nodeLink(job.id, job.name), h("small", job.kind)], "lead"],
  ["Cron", (job) => h("code", job.cron)],
  [
    "State",
    (job) => [
      badge(job.paused ? "paused" : job.failing ? "failing" : "active"),
      h("small", note(job)),
    ],
  ],
  [
    "Next fire",
    (job) =>
      !job.paused &&
      job.next_fire && [time(job.next_fire), h("small", parseTime(job.next_fire).toLocaleString())],
  ],
  [
    "Last tick",
    (job) =>
      job.last_run
        ? h("span.row", badge(job.last_status), runLink(job.last_run, time(job.last_fired)))
        : h("span.muted", "None yet"),
  ],
  ["Failures", (job) => `${job.failures} of ${job.max_failures}`],
  ["Reach", (job) => h("a", { href: link("graph", { schedule: job.id }) }, "Show in graph")],
  ["Action", toggle, "right"],
];

export function schedulesPage(root) {
  return {
    load: () => Promise.all([get("schedule"), get("health")]),
    draw: ([jobs, health]) =>
      render(
        root,
        h("header.title", h("h1", "Schedules")),
        h(
          "p.description",
          `Cron is read in the server's time zone (${health.timezone}). Times are shown in yours.`,
        ),
        h(
          "div.notices",
          !health.scheduler_enabled &&
            jobs.length > 0 &&
            notice("warn", "This server fires no ticks"),
        ),
        h(
          "section.card",
          jobs.length
            ? table(COLUMNS, jobs, (job) => job.id)
            : empty("No node has a schedule", 'Give one `freshness=Schedule("0 7 * * *")`.'),
        ),
      ),
  };
}
