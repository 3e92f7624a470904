// Past and present runs. Ticks that found nothing to do are folded away.

import { remember } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { duration, plural } from "../format.js";
import { poke } from "../live.js";
import { limitsCard } from "../run/limits.js";
import { outcome, runTitle, trigger, triggers } from "../run/names.js";
import { look } from "../states.js";
import {
  badge,
  button,
  empty,
  pager,
  runLink,
  searchBox,
  select,
  table,
  time,
} from "../widgets.js";

const PAGE = 50;
const STATUSES = ["running", "pending", "success", "failed", "error", "cancelled", "interrupted"];
const COLUMNS = [
  ["Status", (run) => badge(run.state)],
  ["Run", (run) => runLink(run.run_id, runTitle(run)), "lead"],
  ["Outcome", (run) => h("span", { title: outcome(run) }, outcome(run)), "wide"],
  ["Started by", trigger],
  ["Started", (run) => time(run.started_at), "right"],
  ["Took", (run) => duration(run.elapsed_seconds), "right"],
];

export function runsPage(root, params) {
  function change(changes) {
    remember("runs", Object.assign(params, { offset: 0 }, changes));
    poke();
  }

  function filters({ idle }) {
    const statuses = STATUSES.map((status) => [status, look(status).label]);
    return [
      searchBox("Search runs", params.search, (search) => change({ search })),
      select("Status", params.status, [["", "Any status"], ...statuses], (status) =>
        change({ status }),
      ),
      select(
        "Started by",
        params.triggered_by,
        [["", "Any trigger"], ...triggers],
        (triggered_by) => change({ triggered_by }),
      ),
      h("span.spacer"),
      params.idle
        ? button("Fold idle ticks", () => change({ idle: "" }), { "data-key": "idle" })
        : idle > 0 &&
          button(`Show ${plural(idle, "idle tick")}`, () => change({ idle: "true" }), {
            "data-key": "idle",
          }),
    ];
  }

  return {
    load() {
      const { search, status, triggered_by, offset, idle } = params;
      const runs = get("runs", {
        search: search?.trim(),
        status,
        triggered_by,
        offset,
        limit: PAGE,
        idle: idle ? "true" : "false",
      });
      return Promise.all([runs, get("limits")]);
    },
    draw([found, limits]) {
      const filtered = params.search || params.status || params.triggered_by;
      const nothing = filtered
        ? empty("No run matches")
        : empty("No runs yet", "Start one from the graph, or with `barca get`.");
      render(
        root,
        h("header.title", h("h1", "Runs")),
        h("div.stack.optional", limitsCard(limits)),
        h("div.toolbar", filters(found)),
        h(
          "section.card",
          found.runs.length ? table(COLUMNS, found.runs, (run) => run.run_id) : nothing,
        ),
        pager(Number(params.offset ?? 0), PAGE, found.total, (offset) => change({ offset })),
      );
    },
  };
}
