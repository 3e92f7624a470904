"""Serve a step, or run it."""

import pytest
from engine.fakes import Rules, node, result

from barca.engine.deciding.decide import Culprit, Inputs, Obstacle, PlannedNode, decide, reconsider
from barca.records import StepId
from barca.runs import Cause, Reason, Treatment

SPEC = node("out", "raw")
MADE = result(SPEC, "v1")
READ_CHANGED = Cause(Reason.READ_CHANGED, "file a changed")
GONE = Cause(Reason.ARTIFACT_MISSING, "its stored result is missing")


class Evidence:
    run_id = "this run"

    def __init__(self, **problems):
        self.problems = {int(name[3:]): cause for name, cause in problems.items()}

    def lost(self, result):
        return "is missing" if self.problems.get(result.uid) == GONE else ""

    def problem(self, node, result):
        return self.problems.get(result.uid)


def verdict(
    inputs,
    current,
    treatment=Treatment.SERVE_OR_RUN,
    pin=None,
    spec=SPEC,
    forecast=False,
    **problems,
):
    planned = PlannedNode(spec, Rules.kind(spec.kind), treatment, forecast)
    inputs = Inputs([inputs]) if isinstance(inputs, str) else inputs
    decision = decide(planned, "", inputs, current, pin, Evidence(**problems))
    return decision.status or "run", decision.result, decision.cause and decision.cause.reason


def held(status, value_may_stay=False):
    return Inputs(None, Obstacle(status, "raw", Culprit(StepId("raw"), "raw"), value_may_stay))


def test_a_result_is_served_only_while_its_inputs_and_its_reads_are_the_same():
    assert verdict("v1", MADE) == ("cached", MADE, None)
    assert verdict("v1", None) == ("run", None, "not_materialized")
    assert verdict("v2", MADE) == ("run", None, "changed")
    assert verdict("v1", MADE, spec=SPEC._replace(definition="edited")) == ("run", None, "changed")
    assert verdict("v1", MADE, uid1=READ_CHANGED) == ("run", None, "read_changed")


def test_a_refresh_runs_once_even_if_its_run_is_resumed():
    own = MADE._replace(run_id="this run")
    assert verdict("v1", MADE, Treatment.RUN) == ("run", None, "refresh")
    assert verdict("v1", own, Treatment.RUN) == ("cached", own, None)
    assert verdict("v2", own, Treatment.RUN) == ("run", None, "refresh")


def test_a_tick_fires_a_task_only_for_new_inputs():
    how = dict(treatment=Treatment.RUN_IF_CHANGED, spec=SPEC._replace(kind="task"), uid1=GONE)
    assert verdict("v1", MADE, **how) == ("cached", MADE, None)
    assert verdict("v2", MADE, **how) == ("run", None, "changed")


def test_a_manual_result_is_served_stale_and_blocks_when_there_is_none():
    pinned = Treatment.SERVE_PINNED
    assert verdict("v2", MADE, pinned) == ("cached", MADE, "changed")
    assert verdict(held("pending"), MADE, pinned) == ("cached", MADE, "upstream_stale")
    assert verdict("v1", None, pinned) == ("blocked", None, "not_materialized")
    assert verdict("v1", MADE, pinned, uid1=GONE) == ("blocked", None, "artifact_missing")
    assert verdict("v1", None, Treatment.SERVE_ANY) == ("run", None, "not_materialized")


@pytest.mark.parametrize("treatment", [Treatment.SERVE_OR_RUN, Treatment.RUN])
def test_a_pin_is_served_in_place_of_the_current_result(treatment):
    current = result(SPEC, "v2", uid=2)
    assert verdict("v2", current, treatment, pin=MADE) == ("cached", MADE, "changed")


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (held("failed"), ("skipped", None, "upstream_failed")),
        (held("blocked"), ("blocked", None, "blocked")),
        (held("pending"), ("pending", None, "upstream_stale")),
        (held("pending", value_may_stay=True), ("unknown", None, "upstream_unknown")),
    ],
)
def test_an_input_with_no_result_holds_a_step_up(inputs, expected):
    assert verdict(inputs, MADE) == expected


def test_a_forecast_assumes_that_a_sensor_sees_the_same_again():
    sensor = node("seen", kind="sensor")
    last = result(sensor)
    assert verdict(Inputs([]), last, Treatment.RUN, spec=sensor)[0] == "run"
    assert verdict(Inputs([]), last, Treatment.RUN, spec=sensor, forecast=True)[:2] == (
        "cached",
        last,
    )


def test_only_a_step_that_no_result_could_serve_may_be_sent_ahead_of_its_inputs():
    assert verdict(Inputs(), None)[0] == "run"
    assert verdict(Inputs(), MADE, Treatment.RUN)[0] == "run"
    assert verdict(Inputs(), MADE)[0] == "unknown"
    assert verdict(Inputs(), MADE._replace(run_id="this run"), Treatment.RUN)[0] == "unknown"


def test_an_earlier_result_comes_back_unless_a_lost_one_had_superseded_it():
    planned = PlannedNode(SPEC, Rules.kind("asset"), Treatment.SERVE_OR_RUN)
    earlier = [MADE._replace(uid=uid) for uid in (3, 2, 1)]
    undecided = decide(planned, "", Inputs(["v1"]), None, None, Evidence())
    assert reconsider(planned, undecided, earlier, Evidence(uid3=READ_CHANGED)).result.uid == 2
    assert reconsider(planned, undecided, earlier, Evidence(uid3=GONE)) == undecided
