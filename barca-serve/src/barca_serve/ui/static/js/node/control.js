// Buttons that change which result a node serves, and run nothing: pin, unpin and accept.

import { send } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { toast } from "../toasts.js";
import { button, notice, prose } from "../widgets.js";

/** `texts` are the button's `label`, and the dialog's `title`, `effect` and word for `done`. */
function controlButton(node, command, options, texts, attributes = { class: "acts small" }) {
  async function submit({ reason }) {
    const path = `nodes/${encodeURIComponent(node.id)}/${command}`;
    const { warnings } = await send("POST", path, { ...options, reason });
    const notes = warnings.map(({ message }) => h("p", prose(sentence(message))));
    toast(notice(notes.length ? "warn" : "good", `${texts.done} ${node.name}`, notes), 10);
  }

  const open = () =>
    ask(
      { title: texts.title, verb: texts.label, submit },
      h("p", texts.effect),
      h("label", "Reason, for the history", h("input", { name: "reason", maxlength: 2000 })),
    );
  return button(texts.label, open, attributes);
}

export function pinButton(node, { current, trial, run_id, partition, selection }) {
  const name = partition ? `${node.name}[${partition}]` : node.name;
  const label = current || trial ? "Pin" : "Roll back";
  return controlButton(
    node,
    "pin",
    { at: current ? null : run_id, partition: selection },
    {
      label,
      title: `${label} ${name}`,
      effect:
        "This result and its outputs are served until you unpin it, whatever changes. " +
        "Its consumers follow.",
      done: "Pinned",
    },
  );
}

export const unpinButton = (node) =>
  controlButton(
    node,
    "unpin",
    {},
    {
      label: "Unpin",
      title: `Unpin ${node.name}`,
      effect: "It goes back to its latest result, and its consumers follow.",
      done: "Unpinned",
    },
  );

/** `from_id` is the id that it had before a move. */
export const acceptButton = (node, from_id) =>
  controlButton(
    node,
    "accept",
    { from_id },
    {
      label: from_id ? "Accept the move" : "Accept the edit",
      title: `Keep the results of ${from_id ?? node.name}`,
      effect: "You say that the present code would give the same results. Nothing runs.",
      done: "Accepted",
    },
    from_id ? undefined : { symbol: "check", class: "acts" },
  );
