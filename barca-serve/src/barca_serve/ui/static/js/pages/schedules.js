// The scheduled nodes: when each fires next, how it has been doing, and pause and resume.

import { act } from "../actions.js";
import { link } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { crons, parseTime, sentence } from "../format.js";
import { badge, button, empty, nodeLink, notice, prose, runLink, table, time } from "../widgets.js";

const SKIPS = {
  in_flight: "A tick was skipped: the previous run was still going",
  not_loaded: "A tick was skipped: its file does not load",
};

function note(job) {
  if (job.state === "paused")
    return job.paused_until && `Until ${parseTime(job.paused_until).toLocaleString()}`;
  return job.why ? prose(sentence(job.why)) : SKIPS[job.skip_reason];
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
  ["Cron", (job) => [h("code", crons(job.cron)), h("small", job.timezone)]],
  ["State", (job) => [badge(job.state), h("small", note(job))], "wraps"],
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
    load: () => Promise.all([get("schedule"), get("ui/api/project")]),
    draw: ([jobs, server]) =>
      render(
        root,
        h("header.title", h("h1", "Schedules")),
        h(
          "p.description",
          `A cron with no time zone is read in the server's (${server.timezone}). Times are shown in yours.`,
        ),
        h(
          "div.notices",
          !server.scheduler_enabled &&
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
