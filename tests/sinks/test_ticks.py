"""What a tick does about a sink whose result has not changed."""

import pytest

from barca import Kernel

PRICE = """
    @asset(freshness=Schedule("* * * * *"))
    @sink("out/price.json")
    def price(): return 100
    @asset(inputs={"value": price})
    def doubled(value): return 2 * SOURCE
"""


@pytest.fixture
def tick(project):
    with Kernel(project.root, executor="inline") as kernel:
        yield lambda: kernel.tick("price").check()


def test_a_tick_mends_a_sink_that_holds_something_else(project, tick):
    project.pipeline(PRICE.replace("SOURCE", "value")), tick()
    project.write("out/price.json", "999"), tick()
    assert int(project.read("out/price.json")) == 100


@pytest.mark.parametrize(
    ("source", "is_back"), [("value", False), ("int(open('out/price.json').read())", True)]
)
def test_a_sink_that_was_taken_away_comes_back_only_for_a_reader(project, tick, source, is_back):
    project.pipeline(PRICE.replace("SOURCE", source)), tick()
    (file := project.root / "out/price.json").unlink(), tick()
    assert file.exists() is is_back


def test_a_sink_that_a_consumer_takes_is_not_served_to_it_again(project, tick):
    taking = "[called(open('out/price.json').read()), __import__('os').remove('out/price.json')]"
    project.pipeline(PRICE.replace("SOURCE", taking)), tick(), tick(), tick()
    assert len([call for call in project.calls() if call]) == 1
