// The files that a result's step wrote. Their content is never trusted.

import { getBlob } from "../api.js";
import { h } from "../dom.js";
import { count, size } from "../format.js";
import { lazy } from "../lazy.js";
import { button, card, empty, errorNotice } from "../widgets.js";

const PATH = "ui/api/outputs";
const TEXT_BYTES = 20_000;
const IMAGE_TYPES = new Map([
  ...["avif", "bmp", "gif", "jpeg", "png", "webp"].map((name) => [name, `image/${name}`]),
  ["jpg", "image/jpeg"],
  ["svg", "image/svg+xml"],
]);

const imageType = (name) => IMAGE_TYPES.get(name.toLowerCase().split(".").at(-1));
const isHtml = (name) => /\.html?$/i.test(name);

/** Not a `blob:` address: an SVG that is opened from one would have the UI's origin. */
function dataAddress(blob) {
  const reader = new FileReader();
  reader.readAsDataURL(blob);
  return new Promise((resolve) => (reader.onload = () => resolve(reader.result)));
}

function sandboxed(name, html) {
  const onload = ({ target: frame }) => {
    frame.onload = null; // Whatever the frame loads later is sent nothing.
    frame.contentWindow.postMessage(html, "*");
  };
  return h("iframe", { src: "sandbox.html", sandbox: "allow-scripts", title: name, onload });
}

async function contentOf(name, blob) {
  const type = imageType(name);
  if (type) return h("img", { src: await dataAddress(new Blob([blob], { type })), alt: name });
  if (isHtml(name)) return sandboxed(name, await blob.text());
  const text = await blob.slice(0, TEXT_BYTES).text();
  if (text.includes("\0")) return empty("This file is neither text nor an image");
  return h("pre.value", { tabindex: 0 }, text, blob.size > TEXT_BYTES && "…");
}

async function open(path, params) {
  const blob = await getBlob(path, params);
  const key = JSON.stringify(params);
  return {
    blob,
    element: h("div.output", { "data-key": key }, await contentOf(params.name, blob)),
  };
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name.split("/").at(-1) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Returns a view of the result that these params name. */
export function outputsViewer(redraw) {
  const [list, content] = [lazy(redraw), lazy(redraw, open)];
  let chosen = "";

  function entry({ name, size_bytes, unavailable }, shown) {
    const onclick = () => {
      chosen = name;
      redraw();
    };
    return h(
      "button",
      { onclick, "aria-current": name === shown, disabled: Boolean(unavailable), title: name },
      h("code", name),
      h("small", size(size_bytes), unavailable && ` · ${unavailable}`),
    );
  }

  return (which) => {
    const { data: { outputs = [], total } = {}, problem } = list(PATH, which);
    if (!total) return problem && card(h("h2", "Outputs"), errorNotice(problem));
    const names = outputs.filter((output) => !output.unavailable).map((output) => output.name);
    const shown = names.includes(chosen) ? chosen : names.find((n) => imageType(n) || isHtml(n));
    const { data: opened, problem: refusal } = shown
      ? content(PATH, { ...which, name: shown })
      : {};
    const save = () => download(shown, opened.blob);
    return card(
      [
        h("h2", "Outputs"),
        total > outputs.length &&
          h("span.muted", `first ${count(outputs.length)} of ${count(total)}`),
        opened && button("Download", save, { class: "small" }),
      ],
      h(
        "div.picks.files",
        outputs.map((output) => entry(output, shown)),
      ),
      refusal ? errorNotice(refusal) : opened?.element,
    );
  };
}
