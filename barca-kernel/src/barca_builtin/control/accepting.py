"""`accept`: a node's results are stored again under its new definition, with their old versions.

So its consumers' cache keys stay as they are. The engine itself says what the new cache keys are,
and whether the results would then stand: both are dry runs in which the results are held.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from barca import keys, reads
from barca.errors import UsageError
from barca.maintenance import turn
from barca.model import Graph, Role
from barca.records import LAST_FAILURES, StepId
from barca.runs import BASIS, Note, Request, Steering
from barca_builtin.control.actions import Act, Options
from barca_builtin.control.past import is_stored, selected
from barca_builtin.tracking.read_sets import compact
from barca_views import Document
from barca_views.control import ACCEPTED, PINS
from barca_views.lineage import node_named
from barca_views.steps import PREVIEW

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import NodeSpec
    from barca.records import Result
    from barca.runs import NodeReport, StepReport

Results = Mapping[str, "Result"]  # By key.


def accept(
    kernel: Kernel, graph: Graph, name: str, from_id: str | None, options: Options
) -> Document:
    node = graph.find(name)
    source = _source(kernel, graph, node, from_id) if from_id else node.id
    with turn(kernel.reader):
        old = {result.key: result for result in kernel.reader.current([source])}
        if not old:
            raise _no_results(kernel, graph, node, source)
        kept, refused = _judged(kernel, graph, node, old, options)
        left = keys.labels([key for key in refused if key][:PREVIEW])
        moved_from = source if source != node.id else None
        act = Act(
            kernel, "accept", node, kept, options,
            from_id=moved_from, stale_steps=len(refused), stale_keys=left,
        )  # fmt: skip
        if not options.dry_run:
            _commit(kernel, node, source, kept, act)
    if not refused:
        return act.document()
    key, why = next(iter(refused.items()))
    text = f"{len(refused)} of {node.label}'s keys stay stale, such as {keys.label(key)}: {why}"
    return {**act.document(), "warnings": [Note("not_accepted", node.id, text)._asdict()]}


def _source(kernel: Kernel, graph: Graph, node: NodeSpec, from_id: str) -> str:
    """A bare name means the node that is gone, though the one that has moved has it too."""
    gone = [id for id in kernel.reader.lineages() if id not in graph.nodes]
    named = [id for id in gone if from_id in (id, id.rpartition(":")[2])]
    return named[0] if len(named) == 1 else node_named(kernel, graph, from_id).id


def _no_results(kernel: Kernel, graph: Graph, node: NodeSpec, source: str) -> UsageError:
    name = graph.short_name(node)
    likely = [
        id
        for id, (definition, location) in kernel.reader.lineages().items()
        if id not in graph.nodes
        and (definition == node.definition or location.endswith(f":{node.name}"))
        and kernel.reader.has_results(id)
    ]
    old_id = likely[0] if likely else "OLD_ID"
    remedy = f"If it was moved or renamed, use `barca accept {name} --from {old_id}`."
    return UsageError(f"there is nothing to accept: {source} has no result", remedy)


def _judged(
    kernel: Kernel, graph: Graph, node: NodeSpec, old: Results, options: Options
) -> tuple[dict[str, Result], dict[str, str]]:
    """By key: the results as they are to be stored, and why each of the others cannot be."""
    now, held = _forecast(kernel, graph, node, {}), _forecast(kernel, graph, node, old)
    if not held.has_keys:
        raise _changed_inputs(node, "", _why(held.steps[""]))
    wanted = selected([key for key in held.steps if key in old], options.partition)
    outdated = [key for key in wanted if not _is_up_to_date(now, key, old[key], node)]
    if not outdated:
        why = "is up to date" if wanted else "has no result for the keys that it has now"
        raise UsageError(f"there is nothing to accept: {node.label} {why}", "See `barca status`.")
    # Keys that were stale before this edit have missed another one, of which nothing was said.
    edited = max((old[key] for key in outdated), key=lambda result: result.uid).definition
    unedited = _forecast(kernel, graph, node._replace(definition=edited), old).steps
    uid, kept, refused = max(time.time_ns(), *[r.uid + 1 for r in old.values()]), {}, {}
    for key in outdated:
        step, result = held.steps[key], old[key]
        if result.definition != edited:
            refused[key] = "its result is from an earlier edit"
        elif not is_stored(kernel, result):
            refused[key] = "its stored result is missing"
        elif not step.cache_key:
            refused[key] = _why(now.steps[key])
        elif not _has_same_inputs(node, unedited.get(key, step), result):
            refused[key] = "an input or a declared variable has changed, or its period has ended"
        else:
            fields = dict(cache_key=step.cache_key, basis=step.basis, definition=node.definition)
            fields["reads_json"] = _without_import_order(result)
            kept[key] = result._replace(node=node.id, uid=uid, **fields)  # type: ignore[arg-type]
    if kept and held.kind.cached:
        steps = _forecast(kernel, graph, node, {**old, **kept}).steps
        refused |= {key: _why(steps[key]) for key in kept if steps[key].cause}
    if not (kept := {key: result for key, result in kept.items() if key not in refused}):
        raise _changed_inputs(node, *next(iter(refused.items())))
    return kept, refused


def _without_import_order(result: Result) -> str:
    """That is a part of the code, and so of the edit that is being accepted."""
    return compact([read for read in result.reads if read.kind != reads.IMPORT_ORDER])


def _forecast(kernel: Kernel, graph: Graph, node: NodeSpec, held: Results) -> NodeReport:
    """Checks count in no cache key, so none is in the way. Tasks above stand as they last ran."""
    above = graph.above([node.id])
    nodes = {
        id: spec._replace(inputs=tuple(edge for edge in spec.inputs if edge.role != Role.GATES))
        for id, spec in {**graph.nodes, node.id: node}.items()
        if id in above
    }
    tasks = [id for id in above - {node.id} if kernel.plugins.kind(nodes[id].kind).acts]
    all_held = {id: {r.key: r for r in kernel.reader.current([id])} for id in tasks}
    all_held[node.id] = {key: result._replace(node=node.id) for key, result in held.items()}
    steering = Steering(held={id: results for id, results in all_held.items() if results})
    request = Request("status", [node.id], graph=Graph(nodes, graph.origin), steering=steering)
    return kernel.execute(request).nodes[node.id]


def _is_up_to_date(now: NodeReport, key: str, result: Result, node: NodeSpec) -> bool:
    step = now.steps[key]
    if not now.kind.cached:
        return (result.node, result.definition) == (node.id, node.definition)
    return bool(step.result and not step.cause)


def _has_same_inputs(node: NodeSpec, unedited: StepReport, result: Result) -> bool:
    """`unedited` is the step as it would be now under the result's own definition."""
    if unedited.cache_key == result.cache_key:
        return True
    # Renaming a parameter may put the inputs in another order. Then only the basis can be compared,
    # and that does not tell whether a period had ended.
    if unedited.basis == result.basis or any(dimension.space for dimension in node.dimensions):
        return False

    def pieces(basis: str) -> list[str]:
        return sorted(basis[start : start + BASIS] for start in range(0, len(basis), BASIS))

    return pieces(unedited.basis) == pieces(result.basis)


def _why(step: StepReport) -> str:
    is_of_inputs = step.cause and (step.cache_key or step.cause.reason.startswith("upstream"))
    return step.cause.detail if step.cause and is_of_inputs else "an input is not up to date"


def _changed_inputs(node: NodeSpec, key: str, why: str) -> UsageError:
    return UsageError(
        f"{keys.step_name(node.label, key)} cannot be accepted: {why}",
        "Only an edit to its code can be accepted, and no change to what it reads or runs. "
        "If an input was edited too, accept that first; otherwise `barca get` computes it again.",
    )


def _commit(kernel: Kernel, node: NodeSpec, source: str, kept: Results, act: Act) -> None:
    changes, ledger = act.changes, kernel.ledger
    changes.results = changes.current = list(kept.values())
    uids = {result.uid for result in kept.values()}
    if earlier := ACCEPTED.get(ledger, node.id):
        uids |= {result.uid for result in ledger.current([node.id])}.intersection(earlier.uids)
    changes.put(ACCEPTED, node.id, act.action._replace(source=source, uids=sorted(uids)))
    for name in LAST_FAILURES.read(ledger, [f"{node.id}\n{key}" for key in kept]):
        changes.put(LAST_FAILURES, name, None)
    if source != node.id:  # A rollback goes with the node.
        for pin in ledger.pinned():
            if pin.node == source:
                changes.pins[StepId(node.id, pin.key)] = pin._replace(node=node.id)
        if changes.pins:
            changes.put(PINS, node.id, PINS.get(ledger, source))
    ledger.commit(changes)
