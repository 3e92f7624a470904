// The form that starts a trial: a run with other values for a node's parameters, or those above it.

import { get, send } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { textOf } from "../format.js";
import { follow, toast } from "../toasts.js";
import { button, errorNotice } from "../widgets.js";

const fullName = (parameter) => `${parameter.node_id}.${parameter.name}`;

function field(parameter, node) {
  const [name, value] = [fullName(parameter), textOf(parameter.default)];
  const choices = parameter.choices ?? (parameter.type === "bool" && [true, false]);
  const option = (text) => h("option", { value: text, selected: text === value }, text);
  return h(
    "label",
    h(
      "span",
      parameter.node_id !== node.id && `${parameter.node_name}.`,
      parameter.name,
      !choices && h("small", ` ${parameter.type ?? ""}`),
    ),
    choices
      ? h("select", { name }, [...new Set([value, ...choices.map(textOf)])].map(option))
      : h("input", {
          name,
          value,
          autocomplete: "off",
          autocapitalize: "off",
          spellcheck: "false",
        }),
  );
}

function open(node, parameters, onStarted) {
  const fields = parameters.map((parameter) => field(parameter, node));
  // A field may not hold a default exactly, so only those that the user has edited are sent.
  const shown = fields.map((label) => label.control.value);

  async function submit(values) {
    const edited = parameters.filter((each, n) => values[fullName(each)] !== shown[n]);
    const settings = (nameOf) => edited.map((each) => `${nameOf(each)}=${values[fullName(each)]}`);
    const request = { command: node.command, targets: [node.id], params: settings(fullName) };
    const { run_id } = await send("POST", "runs", request);
    const described = settings((each) => each.name).join(", ") || "its defaults";
    follow(run_id, `${node.command} ${node.name} with ${described}`);
    onStarted();
  }

  const effect = node.cached
    ? "Its result is kept beside the others. What Get and ticks serve does not change."
    : `It is a ${node.kind}, so it does run, with what these values give.`;
  ask({ title: `Try ${node.name}`, verb: "Start the trial", submit }, h("p", effect), fields);
}

export function parametersButton(node, onStarted) {
  const onclick = () =>
    get("ui/api/parameters", { id: node.id }).then(
      ({ parameters }) => open(node, parameters, onStarted),
      (problem) => toast(errorNotice(problem), 20),
    );
  return button("Try parameters", onclick, { symbol: "sliders", class: "acts" });
}
