"""Finds the results that a run had, whether it made them or was served them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from barca import keys
from barca.axes import Listed
from barca.errors import UsageError
from barca.model import Dimension, NodeSpec
from barca.records import RunStatus, StepId, StepStatus
from barca.runs import NodeReport, Plan, Request, RunReport, StepReport
from barca_builtin.control.renames import former_ids
from barca_views import served
from barca_views.history import UNFINISHED, find_run
from barca_views.lineage import EVERY_RESULT, node_named

if TYPE_CHECKING:
    from barca import Kernel
    from barca.keys import KeyValue, Selection, SelectionText
    from barca.protocols import Ledger
    from barca.records import Result, RunRecord


def is_stored(kernel: Kernel, result: Result) -> bool:
    blob = result.blob
    return blob.data is not None or kernel.artifacts.has(blob.artifact, blob.size)


def run_named(ledger: Ledger, run_id: object) -> RunRecord:
    """An empty id is a shell variable that was not set, probably, and must not mean the latest."""
    if not (isinstance(run_id, str) and run_id):
        raise UsageError(f"{run_id!r} is not a run's id", "Run `barca history` to see the runs.")
    return find_run(ledger, run_id)


def results_at(
    kernel: Kernel, id: str, run: RunRecord, partition: SelectionText = None
) -> dict[str, Result]:
    """By key, in the run's own order."""
    ledger = kernel.reader
    for id_then in id, *former_ids(ledger, id):
        if (versions := served.versions(ledger, run, id_then)) is not None:
            had = _with_versions(ledger, id_then, run, versions)
            break
        if had := _made_by(ledger, id_then, run):
            break
    else:
        raise _never_had(id, run)
    results = {}
    for key in selected(had, partition):
        if not (result := had[key]) or not is_stored(kernel, result):
            raise UsageError(
                f"the result of {keys.step_name(id, key)} in run {run.run_id} has been removed, "
                "by `barca gc` or `barca forget`",
                f"`barca compare {id}` lists the results that are left. A pin keeps one from gc.",
            )
        results[key] = result._replace(node=id)
    return results


def _never_had(id: str, run: RunRecord) -> UsageError:
    remedy = f"`barca compare {id}` lists its results, and the run that made each."
    if served.is_recorded(run) or run.command not in ("get", "run", "tick", "poll"):
        return UsageError(f"run {run.run_id} had no result of {id}", remedy)
    why = "has not ended" if run.status in UNFINISHED else "did not record what was cached"
    return UsageError(f"run {run.run_id} made no result of {id}, and {why}", remedy)


def _with_versions(
    ledger: Ledger, id: str, run: RunRecord, versions: Mapping[str, str]
) -> dict[str, Result | None]:
    """Results of one version are equal. The run's own is best, then the latest that it could see."""
    ended = run.started + (run.elapsed or 0)

    def rank(result: Result) -> tuple[bool, bool]:
        return result.run_id == run.run_id, result.created <= ended

    found: dict[str, Result | None] = dict.fromkeys(versions)
    for result in ledger.history(id, limit=EVERY_RESULT):
        wanted = versions.get(result.key)
        if wanted and (result.version.startswith(wanted) or result.content.startswith(wanted)):
            if not (best := found[result.key]) or rank(result) > rank(best):
                found[result.key] = result
    return found


def _made_by(ledger: Ledger, id: str, run: RunRecord) -> dict[str, Result | None]:
    """For a run that was killed, or is older than the record of what runs were served."""
    steps = [step for step in ledger.steps_of_run(run.run_id) if step.node == id]
    ran = {step.key: step.cache_key for step in steps if step.status == StepStatus.RAN}
    found: dict[str, Result | None] = dict.fromkeys(ran)
    for result in reversed(ledger.results(id, list(ran.values()))):
        if result.run_id == run.run_id:
            found[result.key] = result
    return found


def selected(known: Collection[str], partition: SelectionText) -> list[str]:
    """Those of these key ids that `--partition` names. Ranges follow time, or else their order."""
    if not (selections := keys.parse_selections(partition)):
        return list(known)
    values = {key: keys.values_of(key) for key in known}
    chosen = set[str]().union(*[_selected_by(values, selection) for selection in selections])
    return [key for key in known if key in chosen]


def _selected_by(values: Mapping[str, Mapping[str, KeyValue]], selection: Selection) -> set[str]:
    found = set(values)
    for name, wanted in selection.items():
        having = {key: each[name] for key, each in values.items() if name in each}
        if not having:
            names = sorted({name for each in values.values() for name in each})
            remedy = f"Choose from: {', '.join(names)}." if names else "Leave out --partition."
            raise UsageError(f"these results have no dimension '{name}'", remedy)
        axis = Listed(keys.checked(list(having.values())))
        if axis.is_time:
            axis = Listed([axis[place] for place in sorted(range(len(axis)), key=axis.age)][::-1])
        places, missing = axis.select(wanted)
        if missing:
            raise keys.no_such_key(name, missing[0], axis)
        chosen = {keys.tagged(axis[place]) for place in places}
        found &= {key for key, value in having.items() if keys.tagged(value) in chosen}
    return found


def recall(kernel: Kernel, request: Request) -> RunReport:
    """The report of a run that did no more than serve the targets as run `request.at` had them."""
    for option in ("refresh", "refresh_all", "params", "defer", "failed", "dry_run"):
        if getattr(request, option):
            flag = "--" + option.replace("_", "-").removesuffix("s")
            raise UsageError(
                f"--at runs nothing, so it does not go with {flag}", "Give one of the two."
            )
    if not request.targets:
        raise UsageError("--at needs the name of a node", "Write `barca get NODE --at RUN`.")
    graph, run = request.graph or kernel.graph(request.paths), run_named(kernel.reader, request.at)
    named, nodes = {}, {}
    for name in request.targets:
        spec = node_named(kernel, graph, name)
        results = results_at(kernel, spec.id, run, request.partition)
        if results:  # It may have had other dimensions then.
            spec = spec._replace(
                dimensions=tuple(map(Dimension, keys.values_of(next(iter(results)))))
            )
        named[name], nodes[spec.id] = spec, _node_report(kernel, spec, results)
    count = sum(node.step_count for node in nodes.values())
    record = run._replace(
        status=RunStatus.SUCCESS,
        elapsed=0.0,
        steps_total=count,
        steps_executed=0,
        steps_cached=count,
    )
    plan = Plan(graph, request, named, list(nodes), {})
    return RunReport(record, plan, nodes, None, (), (), 0, (), kernel.config.capacity)


def _node_report(kernel: Kernel, spec: NodeSpec, results: Mapping[str, Result]) -> NodeReport:
    cached = StepStatus.CACHED
    steps = {
        key: StepReport(
            StepId(spec.id, key), (), cached, result, result, result.cache_key, None, False, None,
            None, 0, 0.0,
        )
        for key, result in results.items()
    }  # fmt: skip
    kind = kernel.plugins.kind(spec.kind)
    return NodeReport(spec, kind, cached, False, True, (), len(steps), steps, "", False, {})
