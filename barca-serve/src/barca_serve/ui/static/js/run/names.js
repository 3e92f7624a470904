// How runs and steps are named.

import { capital, count, shortName } from "../format.js";

const TRIGGERS = { api: "UI or API", manual: "Command line", schedule: "Schedule" };

export const triggers = Object.entries(TRIGGERS);
export const trigger = (run) => TRIGGERS[run.triggered_by] ?? capital(run.triggered_by);
export const isGoing = (run) => run.status === "running" || run.status === "pending";

export function runTitle({ command, target }) {
  const verb = command === "poll" ? "Idle tick" : capital(command);
  return `${verb} ${target ? target.split(",").map(shortName).join(", ") : "all assets"}`;
}

/** What came of it, in a line. */
export function outcome(run) {
  const counts = `${count(run.steps_executed)} ran, ${count(run.steps_cached)} cached`;
  const error = run.error?.replace(/^step '[^[]*?\.py:/, "step '");
  return [error ?? (run.status !== "pending" && !run.action && counts), run.note]
    .filter(Boolean)
    .join("; ");
}

/** As the log names it. */
export const stepId = (step) =>
  step.node_id + (step.partition_key ? `[${step.partition_key}]` : "");
