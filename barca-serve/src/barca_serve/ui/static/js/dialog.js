// A form that asks before something is done, and that stays open with the reason if that fails.

import { h, render } from "./dom.js";
import { poke } from "./live.js";
import { button, errorNotice } from "./widgets.js";

/** `submit` takes the fields' values by name. */
export function ask({ title, verb, submit }, ...body) {
  const problem = h("div.notices", { role: "alert" });
  const confirm = h("button.primary", verb);

  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      render(problem, errorNotice({ error: error.message, ...error }));
    }
    confirm.disabled = false;
    poke();
  }

  const cancel = button("Cancel", () => dialog.close(), { type: "button" });
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit }, h("h2", title), body, problem, h("footer", cancel, confirm)),
  );
  document.body.append(dialog);
  dialog.showModal();
}
