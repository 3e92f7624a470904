// One run: its failures, the timeline of its steps, and its log.

import { act } from "../actions.js";
import { go, remember } from "../address.js";
import { get } from "../api.js";
import { h, render } from "../dom.js";
import { count, duration, sentence } from "../format.js";
import { Log } from "../run/log.js";
import { waits } from "../run/limits.js";
import { isGoing, runTitle, trigger } from "../run/names.js";
import { failures, timeline } from "../run/steps.js";
import { look } from "../states.js";
import { badge, button, notice, prose, runLink, time } from "../widgets.js";

const isHindered = (run) => run.interruptions.length > 0 || look(run.state).tone === "warn";

export function runPage(root, params) {
  const path = `runs/${encodeURIComponent(params.id)}`;
  const log = new Log(params.id, show);
  let data = null;

  function choose(step) {
    remember("run", Object.assign(params, { step }));
    show();
  }

  async function retry() {
    const again = data.run.status === "success" ? "?again=true" : "";
    const run = await act("POST", `${path}/retry${again}`);
    if (run) go("run", { id: run.run_id });
  }

  function action(run) {
    if (run.action) return null; // It is the record of a pin, or the like.
    if (run.cancellable)
      return button("Cancel", () => act("DELETE", path), { symbol: "cross", class: "acts" });
    if (isGoing(run)) return h("span.muted", "Another process runs it");
    const label = run.status === "success" ? "Run again" : "Retry";
    return button(label, retry, {
      title: run.status === "success" ? "Repeat all of it" : "Run only what it left undone",
      symbol: "refresh",
      class: run.status === "success" ? "acts" : "acts primary",
    });
  }

  function figures(run) {
    const all = [
      ["Started", time(run.started_at)],
      ["Started by", trigger(run)],
      ["Took", duration(run.elapsed_seconds)],
      ["Steps run", count(run.steps_executed)],
      ["Cached", count(run.steps_cached)],
      ["Retry of", run.retry_of && runLink(run.retry_of)],
      ["Id", h("code", run.run_id)],
    ];
    return h(
      "dl.card.figures",
      all
        .filter(([, value]) => value)
        .map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    );
  }

  function show() {
    const { run, steps, limits } = data;
    const chosen = params.step ?? "";
    const unexplained = run.error && !steps.some((step) => step.status === "failed");
    render(
      root,
      h("header.title", h("h1", runTitle(run)), badge(run.state), h("span.spacer"), action(run)),
      figures(run),
      h(
        "div.stack.optional",
        unexplained && notice(run.status === "cancelled" ? "plain" : "bad", run.error),
        run.note && notice(isHindered(run) ? "warn" : "plain", prose(sentence(run.note))),
        waits(limits, run.run_id),
        failures(steps, chosen),
      ),
      timeline(data, chosen, choose),
      log.view(chosen, () => choose("")),
    );
  }

  return {
    // No event tells of a line in the log.
    isBusy: () => data && isGoing(data.run),
    async load() {
      const found = await get("ui/api/timeline", { run: params.id });
      await log.load(); // Second, so that a run that has ended comes with all of its lines.
      return { ...found, limits: isGoing(found.run) ? await get("limits") : [] };
    },
    draw(loaded) {
      data = loaded;
      show();
    },
  };
}
