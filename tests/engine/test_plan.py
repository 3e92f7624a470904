"""Which nodes a request needs, and what is done about each."""

import pytest
from engine.fakes import Rules, collected, graph, node, same_key

from barca.engine.plan import make_plan
from barca.errors import UsageError
from barca.model import Choice, Grouping
from barca.runs import Request

GRAPH = graph(
    node("feed", kind="sensor", freshness="schedule"),
    node("raw", "feed"),
    node("model", "raw", freshness="manual"),
    node("scores", "model"),
    node("report", "raw"),
    node("send", "report", kind="task"),
    node("nightly", "raw", freshness="schedule"),
    node("archive", "nightly"),
)
KEYED = graph(
    node("days", keys="ab"),
    node("clean", same_key("days"), keys="ab"),
    node("all", collected("clean")),
)


class Stored:
    def __init__(self, having=GRAPH.nodes, pinned=()):
        self.has_results = self.can_be_served = having.__contains__
        self.is_overwritten_by_a_trial = lambda node: False
        self.pinned_nodes = lambda: pinned
        self.namesakes = lambda node: ()


def plan(*targets, of=GRAPH, stored=None, overrides=(), **request):
    request = Request(targets=targets, **request)
    return make_plan(of, request, Rules, stored or Stored(), dict.fromkeys(overrides))


def test_a_target_needs_what_is_above_it_in_order():
    assert list(plan("send", command="run").treatments.items()) == [
        ("feed", "run"), ("raw", "serve_or_run"), ("report", "serve_or_run"), ("send", "run"),
    ]  # fmt: skip


@pytest.mark.parametrize(("policy", "most"), [("schedule", 5), ("always", None)])
def test_only_its_policy_says_what_a_setting_means_for_a_tick(policy, most):
    spec = node("days", keys="ab", batch=Grouping())
    spec = spec._replace(options=spec.options._replace(freshness=Choice(policy, {"batch": 5})))
    found = plan("days", of=graph(spec), command="tick")
    assert found.groupings.get("days", spec.options.batch).most == most


def test_nothing_runs_for_the_sake_of_a_manual_or_pinned_node():
    found = plan("scores")
    assert (found.treatments["model"], found.forecast, found.optional) == (
        "serve_pinned",
        {"raw"},
        {"feed"},
    )
    assert plan("scores", "report").forecast == set()
    assert plan("report", stored=Stored(pinned={"report"})).forecast == {"raw"}


def test_a_manual_node_with_no_result_is_refused_with_its_command():
    with pytest.raises(UsageError, match="barca get model --refresh model"):
        plan("scores", stored=Stored(having=()))


def test_a_refresh_goes_down_but_leaves_manual_nodes():
    def forced(**request):
        return {
            id for id, how in plan("scores", "report", **request).treatments.items() if how == "run"
        }

    assert forced(refresh=["raw"]) == {"feed", "raw", "scores", "report"}
    assert forced(refresh=["raw"], cascade=False) == {"feed", "raw"}
    assert forced(refresh_all=True) == {"feed", "raw", "model", "scores", "report"}
    with pytest.raises(UsageError, match="not an asset that the targets need"):
        forced(refresh=["archive"])


def test_a_tick_reaches_the_nodes_that_follow_and_stops_at_other_schedules():
    found = plan("feed", command="tick")
    assert found.targets == ["feed", "raw", "scores", "report", "send"]
    assert (found.treatments["send"], found.treatments["model"]) == (
        "run_if_changed",
        "serve_pinned",
    )


def test_an_override_cuts_off_all_above_it():
    assert plan("report", overrides=["raw"]).treatments == {
        "raw": "override",
        "report": "serve_or_run",
    }


def test_a_selection_leaves_out_what_needs_every_key():
    found = plan(of=KEYED, partition="k=a")
    assert (found.narrowed, found.left_out, found.targets) == (
        {"days", "clean"},
        ["all"],
        ["days", "clean"],
    )
    with pytest.raises(UsageError, match="needs every key"):
        plan("all", of=KEYED, partition="k=a")
    with pytest.raises(UsageError, match="unknown partition dimension"):
        plan(of=KEYED, partition="day=a")
