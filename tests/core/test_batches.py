"""Quick steps share trips to a worker. Nothing that a user can see may follow from that."""

import pytest

LENGTH = 40


def chain(special="pass", options=""):
    """`special` is run by the step in the middle, where steps have long been travelling together."""
    steps = ["import os\n@asset\ndef n0(): return int(open('start').read())\n"]
    for n in range(1, LENGTH):
        extra, body = (options, special) if n == 20 else ("", "pass")
        steps.append(
            f"@asset(inputs={{'x': n{n - 1}}}, {extra})\ndef n{n}(x):\n"
            f"    called({n})\n    {body}\n    return x + 1\n"
        )
    return "".join(steps)


def ran(project):
    return sorted(map(int, project.calls()))


@pytest.mark.parametrize("failure", ["1 / 0", "os._exit(9)"])
def test_a_failure_in_a_chain_runs_nothing_below_it(project, failure):
    project.write("start", "0"), project.pipeline(chain(f"unseen('fixed') or {failure}"))
    assert "n20" in project.error("get", "n39", code=1)
    assert ran(project) == list(range(1, 21))
    project.write("fixed", "1")
    assert (project.get("n39"), ran(project)) == (39, list(range(20, LENGTH)))


def test_a_retry_in_a_chain_runs_each_other_step_once(project):
    project.write("start", "0")
    project.pipeline(chain("assert unseen('.witness').split().count('20') == 2", "retries=2"))
    assert (project.get("n39"), ran(project)) == (39, sorted([*range(1, LENGTH), 20]))


def test_many_retries_in_a_chain_run_each_other_step_once(project):
    """A retry can be sent while the steps that were behind its first attempt are coming back."""
    steps, flaky = ["@asset\ndef n0(): return 0\n"], range(10, 400, 10)
    for n in range(1, 400):
        attempts = 2 if n in flaky else 1
        steps.append(
            f"@asset(inputs={{'x': n{n - 1}}}, retries=2)\ndef n{n}(x):\n    called({n})\n"
            f"    assert unseen('.witness').split().count('{n}') == {attempts}\n    return x + 1\n"
        )
    project.pipeline("".join(steps))
    assert (project.get("n399"), ran(project)) == (399, sorted([*range(1, 400), *flaky]))


def test_a_chain_reuses_what_it_can_after_a_change_at_its_top(project):
    project.pipeline(chain("x = 0", "cutoff=True"))
    for start, expected in (0, range(1, LENGTH)), (5, range(1, 21)), (0, []):
        project.write("start", str(start))
        assert (project.get("n39"), ran(project)) == (20, list(expected))


def test_commands_at_once_compute_each_step_of_a_chain_once(project):
    project.write("start", "0"), project.pipeline(chain())
    commands = [project.start("get", "n39", "-o", "value") for _ in range(4)]
    assert {command.communicate()[0] for command in commands} == {"39\n"}
    assert ran(project) == list(range(1, LENGTH))


WAITS = "if {n} == 150: wait_for('later')\n    if {n} == 151: open('later', 'w').close()"
KEYS = (
    f"@asset(partitions={{'k': partitions(range(400))}})\ndef out(k):\n    {WAITS.format(n='k')}\n"
)
NODES = "".join(f"@asset\ndef n{n}():\n    {WAITS.format(n=n)}\n" for n in range(400))


@pytest.mark.parametrize("body", [KEYS, NODES], ids=["keys", "nodes"])
def test_a_slow_step_does_not_hold_up_those_sent_with_it(project, body):
    project.env["BARCA_POOL_SIZE"] = "2"
    project.pipeline(body)
    assert project.json("get")["steps_executed"] == 400
