// What a run's steps printed.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, parseTime, shortName } from "../format.js";
import { button, card, empty, searchBox } from "../widgets.js";
import { coloured, uncoloured } from "./colours.js";

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export class Log {
  #lines = [];
  #drafts = [];
  #cursor = "-1";
  #search = "";
  #shown = 1000;

  constructor(runId, redraw) {
    this.runId = runId;
    this.redraw = redraw;
  }

  /** Fetches the lines that are new. */
  async load() {
    const after = this.#cursor;
    const found = await get(`runs/${encodeURIComponent(this.runId)}/logs`, { after });
    if (after !== this.#cursor) return; // Another request brought them first.
    this.#lines = this.#lines.concat(found.logs);
    this.#drafts = found.drafts;
    this.#cursor = String(found.cursor);
  }

  view(step, onClearStep) {
    const wanted = this.#search.toLowerCase();
    const isWanted = (text) => !wanted || uncoloured(text).toLowerCase().includes(wanted);
    const lines = [...this.#lines, ...this.#drafts].filter(
      (line) => (!step || line.node_id === step) && isWanted(line.line),
    );
    const row = ({ ts, node_id, stream, line }) => [
      h("span.muted", clock.format(parseTime(ts))),
      h("span.muted", { title: node_id }, shortName(node_id)),
      h("samp", { class: stream }, coloured(line)),
    ];
    const onSearch = (text) => {
      this.#search = text;
      this.redraw();
    };
    const showEarlier = () => {
      this.#shown *= 2;
      this.redraw();
    };
    return card(
      [
        h("h2", "Log"),
        searchBox("Search the log", this.#search, onSearch),
        h("span.spacer"),
        lines.length > this.#shown && [
          h("span.muted", `The last ${count(this.#shown)} of ${count(lines.length)} lines`),
          button("Show earlier", showEarlier, { class: "small" }),
        ],
        step && button(`Only ${shortName(step)}`, onClearStep, { symbol: "cross", class: "small" }),
      ],
      lines.length
        ? h("div.log", { role: "log", tabindex: 0 }, h("div", lines.slice(-this.#shown).map(row)))
        : empty(this.#lines.length ? "No line matches" : "Nothing was printed"),
    );
  }
}
