// How each state of a node, a step, a run or a schedule looks. Any other state shows as its name.

import { capital } from "./format.js";

const LOOKS = {
  broken: ["Broken", "bad", "slash"],
  failed: ["Failed", "bad", "cross"],
  blocked: ["Blocked", "warn", "lock"],
  stale: ["Stale", "warn", "stale"],
  partial: ["Partial", "warn", "half"],
  never_run: ["Never run", "plain", "ring"],
  unknown: ["Unknown", "maybe", "question"],
  cached: ["Fresh", "good", "check"],
  always_runs: ["Not cached", "other", "bolt"],
  running: ["Running", "busy", "spin"],
  pending: ["Queued", "busy", "clock"],
  success: ["Succeeded", "good", "check"],
  complete: ["Succeeded", "good", "check"],
  error: ["Error", "bad", "cross"],
  interrupted: ["Interrupted", "warn", "stale"],
  active: ["Active", "good", "clock"],
  paused: ["Paused", "warn", "pause"],
  failing: ["Failing", "bad", "cross"],
  current: ["Current", "good", "check"],
  pinned: ["Pinned", "other", "pin"],
  trial: ["Trial", "maybe", "sliders"],
  live: ["Live", "good", "check"],
};

/** The states of nodes, most urgent first. */
export const NODE_STATES = Object.keys(LOOKS).slice(0, 9);

export function look(state) {
  const [label, tone, icon] = Object.hasOwn(LOOKS, state)
    ? LOOKS[state]
    : [capital(state.replaceAll("_", " ")), "plain", "dash"];
  return { label, tone, icon };
}
