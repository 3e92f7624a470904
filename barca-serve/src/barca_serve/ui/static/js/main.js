// Opens the page that the address names, and keeps it up to date.
//
// A page is a function of (element, params, kept) that returns { load, draw, isBusy? }. `load`
// fetches its data, and `draw` shows what `load` gave. While it is busy, it is loaded without a
// pause for events. A page calls `poke` to be loaded again at once. What it puts in `kept` is there
// again when the user comes back to it.

import { current, keptView } from "./address.js";
import { ApiError, get } from "./api.js";
import { h, render, visible } from "./dom.js";
import { capital, shortName } from "./format.js";
import { icon } from "./icons.js";
import { changed, connect, keepFresh } from "./live.js";
import { graphPage } from "./pages/graph.js";
import { nodePage } from "./pages/node.js";
import { nodesPage } from "./pages/nodes.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulesPage } from "./pages/schedules.js";
import { announceEndings } from "./toasts.js";
import { errorNotice } from "./widgets.js";

// Each page, and its entry in the navigation.
const PAGES = new Map([
  ["graph", [graphPage, "graph"]],
  ["nodes", [nodesPage, "nodes"]],
  ["node", [nodePage, "nodes"]],
  ["runs", [runsPage, "runs"]],
  ["run", [runPage, "runs"]],
  ["schedules", [schedulesPage, "schedules"]],
]);
const main = document.querySelector("main");
const problem = document.querySelector("#problem");
let kept = {};

function open() {
  kept.scrollTop = main.scrollTop;
  kept = keptView();
  const { page: name, params } = current();
  const [make, section] = PAGES.get(name) ?? PAGES.get("graph");
  document.title = visible(`${params.id ? shortName(params.id) : capital(section)} · Barca`);
  for (const entry of document.querySelectorAll(".bar nav a")) {
    entry.ariaCurrent = entry.hash === `#/${section}` ? "page" : null;
  }
  const element = h("div.page", { "aria-busy": true });
  main.replaceChildren(element);
  main.scrollTop = 0;
  render(problem);
  const page = make(element, params, kept);
  keepFresh(async (isOutdated) => {
    announceEndings();
    try {
      const data = await page.load();
      if (isOutdated()) return;
      page.draw(data);
      render(problem);
      if (element.ariaBusy === "true") main.scrollTop = kept.scrollTop ?? 0;
      if (page.isBusy?.()) changed();
    } catch (error) {
      if (isOutdated()) return;
      if (!(error instanceof ApiError)) console.error(error); // A fault of ours.
      render(problem, errorNotice({ error: error.message, ...error }));
    }
    element.ariaBusy = false;
  });
}

function setUpTheme() {
  const root = document.documentElement;
  const toggle = document.querySelector("#theme");
  root.dataset.theme = localStorage.getItem("barca theme") ?? "";
  toggle.append(icon("moon"));
  toggle.onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    root.dataset.theme = next === system ? "" : next; // Back to following the system.
    localStorage.setItem("barca theme", root.dataset.theme);
  };
}

async function showProject() {
  const { name, env, read_only } = await get("ui/api/project");
  const notes = [env !== "default" && env, read_only && "read-only"].filter(Boolean);
  render(document.querySelector("#project"), [name, ...notes].join(" · "));
  document.body.classList.toggle("may-act", !read_only);
}

// Unlike "hashchange", this comes for every new entry in the history, even with the same address.
addEventListener("popstate", () => {
  open();
  main.focus();
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
setUpTheme();
open();
connect(showProject);
