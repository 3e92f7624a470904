// What the graph, the list and a node's own page all say of a node. The server gives every fact.

import { computeButton } from "../actions.js";
import { h } from "../dom.js";
import { capital, count, crons, plural, sentence, shortName } from "../format.js";
import { look } from "../states.js";
import { unpinButton } from "./control.js";
import {
  commas,
  errorNotice,
  nodeLink,
  notice,
  progress,
  prose,
  runLink,
  time,
} from "../widgets.js";

const MOST_CAUSES = 8;

/** Why it is in its state, in one sentence. */
export const reason = (node) => node.why ?? node.cache.detail;

/** The nodes that have the name of another one. */
export function twinsOf(nodes) {
  const named = nodes.filter((node) => node.file);
  const byName = [...Map.groupBy(named, (node) => node.name).values()];
  return new Set(byName.filter((alike) => alike.length > 1).flat());
}

function cause({ detail, keys, steps }) {
  const concerned = steps > 1 ? plural(steps, "key") : keys[0];
  return [sentence(detail), concerned && h("span.muted", ` (${concerned})`)];
}

/** How its results stand, with every cause. */
function results({ cache, on_request, pinned, last_materialization }) {
  const causes = cache.causes ?? [];
  const only = causes[0]?.keys.length > 0 ? cause(causes[0]) : sentence(cache.detail);
  const isHeld = on_request && !pinned && last_materialization && causes.length > 0;
  return notice(
    look(cache.state).tone,
    causes.length > 1 ? `It has ${count(causes.length)} causes to run` : only,
    causes.length > 1 &&
      h(
        "ul",
        causes.slice(0, MOST_CAUSES).map((each) => h("li", cause(each))),
      ),
    causes.length > MOST_CAUSES && h("p", `And ${count(causes.length - MOST_CAUSES)} more.`),
    isHeld && h("p", "It is served as it is until you refresh it."),
  );
}

function failure({ last_failure: failed, cache }) {
  const where = failed.failed_steps > 1 ? ` for ${plural(failed.failed_steps, "key")}` : "";
  return notice(
    failed.undone ? "plain" : "bad",
    `Its last attempt failed${where}${failed.undone ? ", with a change that has been undone" : ""}`,
    h("p.message", failed.partition && `${failed.partition}: `, failed.error),
    cache.state === "cached" && h("p", "Its earlier result still stands, and is served."),
    h("p", runLink(failed.run_id, "View the traceback"), " · ", time(failed.created_at)),
  );
}

function blocked({ why, blocked_by: blocker }) {
  const way = blocker.remedy
    ? computeButton(blocker)
    : nodeLink(blocker.id, `Open ${blocker.name}`);
  return notice("warn", sentence(why), h("p", way));
}

function running(node) {
  const step = (each) => h("p.row", each.partition_key, progress(each.progress));
  const way = h("p", runLink(node.running, "View run"));
  return notice("busy", "It is running now", node.in_progress?.map(step), way);
}

/** Of a pin, or of an accepted edit. */
function mark(tone, verb, { keys, steps, at, reason, created_at }, action) {
  return notice(
    tone,
    [keys.length ? `${verb} for ${plural(steps, "key")}` : verb, at && [" at run ", runLink(at)]],
    action,
    h("p", reason && `${reason} · `, time(created_at)),
  );
}

function snapshot({ snapshot_of: sources, snapshot_at: taken }) {
  const remedy = "It stays as it is until you refresh it, or give it `max_age` or a sensor.";
  return notice(
    "maybe",
    [`A snapshot of ${sources.join(", ")}, taken `, time(taken)],
    h("p", prose(remedy)),
  );
}

const unseen = (programs) => notice("maybe", `What ${programs.join(", ")} read was not all seen`);

const CONDITIONS = {
  inactive: (node) => notice("plain", sentence(node.why)),
  broken: (node) => errorNotice(node.load_error),
  running,
  // The failure has a notice of its own, which leaves what else is out of date.
  failed: ({ cache, ...node }) =>
    cache.causes?.length > 0 &&
    node.last_materialization &&
    results({ ...node, cache: { ...cache, detail: cache.causes[0].detail } }),
  blocked,
};

/** Its state, and why. */
export function verdict(node) {
  const { schedule } = node;
  return h(
    "div.notices",
    node.last_failure && failure(node),
    (CONDITIONS[node.state] ?? results)(node),
    node.pinned && mark("other", "Pinned", node.pinned, unpinButton(node)),
    node.accepted && mark("plain", "An edit was accepted", node.accepted),
    node.snapshot_of?.length > 0 && snapshot(node),
    node.partly_observed && unseen(node.partly_observed),
    schedule?.why && notice(look(schedule.state).tone, prose(sentence(schedule.why))),
  );
}

/** When a node is updated. */
export function updates({ cron, follows, on_request, freshness }) {
  if (cron) return ["On its schedule ", h("code", crons(cron))];
  if (follows.length) return ["Follows ", nodeLinks(follows)];
  return h("span.muted", on_request ? `${capital(freshness)}: only when refreshed` : "No schedule");
}

/** By their names, or by their ids where two have one name. */
export function nodeLinks(ids) {
  const alike = Map.groupBy(ids, shortName);
  return commas(ids.map((id) => nodeLink(id, alike.get(shortName(id))[1] && id)));
}

export function commonFacts(node) {
  const keys = node.partitions;
  return [
    ["Kind", node.severity ? `${node.kind}, which only warns` : node.kind],
    ["Updates", updates(node)],
    [
      "Keys",
      keys &&
        (node.cached ? `${count(keys.cached)} of ${count(keys.total)} fresh` : count(keys.total)),
    ],
    ["Last result", time(node.last_materialization?.created_at)],
  ];
}
