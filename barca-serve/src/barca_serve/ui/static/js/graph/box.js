// How one node, or one folded group, is drawn.

import { svg } from "../dom.js";
import { capital, count, crons, parseTime, plural, relative, shortName } from "../format.js";
import { PATHS } from "../icons.js";
import { reason, twinsOf } from "../node/about.js";
import { look } from "../states.js";
import { clip, clipApart } from "./labels.js";

export const [WIDTH, HEIGHT] = [176, 68];

const mark = (name, transform, style) =>
  svg("path.mark", { d: PATHS[name], transform, class: style, "data-icon": name });

/** An icon and a text: what updates the node, or what is in the way of that. */
function footOf(node) {
  const { cron, follows, on_request, freshness, schedule, members } = node;
  if (members) return ["plus", "unfold"];
  if (node.pinned) return ["pin", "pinned"];
  if (node.snapshot_at) return ["camera", `snapshot, ${relative(parseTime(node.snapshot_at))}`];
  if (schedule && schedule.state !== "active")
    return [look(schedule.state).icon, `schedule ${schedule.state}`];
  if (cron) return ["clock", crons(cron)];
  if (node.state === "broken") return ["slash", "its file does not load"];
  const more = follows.length > 1 ? ` +${follows.length - 1}` : "";
  if (follows.length) return ["clock", `follows ${shortName(follows[0])}${more}`];
  return on_request ? ["pin", capital(freshness)] : ["dash", "no schedule"];
}

function sizeOf({ members, partitions: keys, cached }) {
  if (members) return plural(members.length, "node");
  if (!keys) return null;
  return `${cached && keys.missing ? `${count(keys.cached)}/` : ""}${count(keys.total)} keys`;
}

function bar({ progress: { done, total } }) {
  const width = (WIDTH - 18) * Math.min(1, done / total);
  return total > 0 && svg("rect.bar", { x: 9, y: HEIGHT - 5, width, height: 3, rx: 1.5 });
}

/** Returns a function of (node, withFace) that gives a box's shapes. `groups` are by id. */
export function painter(nodes, groups) {
  const twins = twinsOf(nodes);
  const clipName = clipApart(nodes.map((node) => node.name));
  const clipFile = clipApart([...twins].map((node) => node.file));

  /** Above the box: the unfolded group that it is in, and its file if another has its name. */
  function caption(node) {
    const group = node.groups?.at(-1);
    const room = group && twins.has(node) ? WIDTH / 2 - 4 : WIDTH - 8;
    return [
      group &&
        svg(
          "g.caption",
          { "data-toggle": group },
          svg("title", `Fold ${groups[group].name}`),
          mark("dash", "translate(2 -14) scale(.7)"),
          svg("text", { x: 16, y: -5 }, clip(groups[group].name, "11px", room - 12)),
        ),
      twins.has(node) &&
        svg("text.file", { x: WIDTH - 4, y: -5 }, clipFile(node.file, "11px", room)),
    ];
  }

  function face(node) {
    const { label, icon } = look(node.state);
    const [symbol, foot] = footOf(node);
    const summary = [node.kind, node.state !== "always_runs" && label.toLowerCase(), sizeOf(node)];
    return [
      caption(node),
      node.in_progress?.slice(0, 1).map(bar),
      svg("circle", { cx: 19, cy: 18, r: 9 }),
      mark(icon, "translate(13 12) scale(.75)", "state"),
      svg("text.name", { x: 34, y: 22.5 }, clipName(node.name, "600 13px", WIDTH - 42)),
      svg("text", { x: 11, y: 42 }, clip(summary.filter(Boolean).join(" · "), "11px", WIDTH - 18)),
      svg(
        "g",
        { "data-toggle": node.members && node.id },
        mark(symbol, "translate(10 48.5) scale(.7)"),
        svg("text", { x: 25, y: 58 }, clip(foot, "11px", WIDTH - 32)),
      ),
    ];
  }

  const frame = (style, x, y, margin) =>
    svg(`rect.${style}`, {
      x,
      y,
      width: WIDTH + margin,
      height: HEIGHT + margin,
      rx: 9 + margin / 2,
    });

  return (node, withFace) => [
    svg("title", node.members ? node.name : `${node.id}\n${reason(node)}`),
    withFace && node.partitioned && frame("sheet", 4, 4, 0),
    withFace && node.members && frame("folder", -4, -4, 8),
    frame("body", 0, 0, 0),
    withFace && svg("g.detail", face(node)),
  ];
}
