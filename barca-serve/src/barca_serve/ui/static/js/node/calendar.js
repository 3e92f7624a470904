// A time dimension as a calendar, in which two clicks choose a range of days.

import { h } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { look } from "../states.js";
import { button, card } from "../widgets.js";
import { moveFocus } from "./cells.js";

const monthName = new Intl.DateTimeFormat("en", {
  month: "long",
  year: "numeric",
  timeZone: "UTC",
});
const WEEKDAYS = [..."MTWTFSS"];

const summary = (counts) =>
  Object.entries(counts)
    .map(([state, number]) => `${count(number)} ${look(state).label.toLowerCase()}`)
    .join(", ");

/** `name` is such as "2026-03". `dayCell` takes a date's text and its number in the month. */
function month(name, dayCell) {
  const first = new Date(`${name}-01T00:00Z`);
  const last = new Date(first);
  last.setUTCMonth(first.getUTCMonth() + 1, 0);
  const blanks = Array.from({ length: (first.getUTCDay() + 6) % 7 }, () => h("span"));
  const numbers = Array.from({ length: last.getUTCDate() }, (_, n) => n + 1);
  return h(
    "div.month",
    h("h3", monthName.format(first)),
    WEEKDAYS.map((letter) => h("small", { "aria-hidden": true }, letter)),
    blanks,
    numbers.map((number) => dayCell(`${name}-${String(number).padStart(2, "0")}`, number)),
  );
}

/** `params` has the range's ends `from` and `to`, and `back`: how many years back it shows. */
export function calendarView({ params, change }) {
  let anchor = ""; // The day at which a range has been begun.

  function choose(day) {
    const [from, to] = [anchor || day, day].sort();
    anchor = anchor ? "" : day;
    change({ from, to });
  }

  function end(label, name, { first, last }) {
    const onchange = ({ target }) => {
      anchor = "";
      change({ [name]: target.value });
    };
    const attributes = { type: "date", value: params[name] ?? "", min: first, max: last, onchange };
    return h("label.row", label, h("input", attributes));
  }

  return (calendar) => {
    const { from, to } = params;
    if (!from) anchor = ""; // The range has been cleared.
    const back = Number(params.back ?? 0);
    const days = Object.keys(calendar.days).sort();
    const stop = days.includes(to) ? to : days.at(-1);

    function dayCell(day, number) {
      if (!calendar.days[day]) return h("span.muted", number);
      const { state, counts } = calendar.days[day];
      const { label, tone, icon: symbol } = look(state);
      const attributes = {
        "data-tone": tone,
        "aria-label": `${day}: ${label}`,
        "aria-pressed": Boolean(from || to) && (from || day) <= day && day <= (to || day),
        title: `${day}\n${summary(counts)}`,
        tabindex: day === stop ? 0 : -1,
        onclick: () => choose(day),
      };
      return h("button.cell", attributes, number, state !== "cached" && icon(symbol));
    }

    // Months, quarters and years would leave it nearly empty.
    const isSparse = days.every((day) => day.endsWith("-01")) && calendar.first < calendar.last;
    const months = isSparse ? [] : [...new Set(days.map((day) => day.slice(0, 7)))];
    const turn = (label, by, disabled) =>
      button(label, () => change({ back: back + by }), { class: "small", disabled });
    return card(
      [
        h("div.row", end("From", "from", calendar), end("to", "to", calendar)),
        months.length > 0 &&
          h("span.muted", anchor ? "Now choose its other end." : "Choose a range's first day."),
        (back > 0 || (calendar.has_earlier && !isSparse)) &&
          h("div.row", turn("Earlier", 1, !calendar.has_earlier), turn("Later", -1, !back)),
      ],
      months.length > 0 &&
        h(
          "div.calendar",
          { onkeydown: moveFocus },
          months.map((name) => month(name, dayCell)),
        ),
    );
  };
}
