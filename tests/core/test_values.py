"""Plain Python values arrive as they were returned, or the step fails and says why."""

import collections
import datetime
import decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import barca
from barca import BarcaError, Kernel

TEXT = st.text(st.characters(), max_size=5)
HASHABLE = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT | st.dates()
)
VALUES = st.recursive(
    HASHABLE | st.floats() | st.binary(max_size=4) | st.builds(decimal.Decimal, st.integers()),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(TEXT, inner, max_size=3)
        | st.dictionaries(HASHABLE, inner, max_size=3).map(collections.OrderedDict)
        | st.dictionaries(HASHABLE, inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def through(tmp_path_factory):
    """Sends a value from one step to another, and back to the caller."""
    with Kernel(tmp_path_factory.mktemp("values"), store="memory") as kernel:

        def send(value, **options):
            @barca.task(**options)
            def made():
                return value

            @barca.task(inputs={"x": made})
            def passed(x):
                return x

            return kernel.run(passed)

        yield send


@settings(max_examples=150)
@given(VALUES)
def test_any_value_arrives_equal_and_of_the_same_type(through, value):
    assert repr(through(value)) == repr(value)


@pytest.mark.parametrize(
    "odd",
    [
        1,
        -0.0,
        2**63,
        2**64,
        float("nan"),
        [float("-inf")],
        (1,),
        "\ud800",
        {1: 2},
        True,
        None,
        datetime.date.min,
    ],
)
def test_one_odd_item_in_a_large_value_survives(through, odd):
    value = [{"id": n, "x": n / 3} for n in range(9000)] + [{"id": odd}]
    assert repr(through(value)) == repr(value)


def test_an_object_in_two_places_stays_one_object(through):
    shared = [1]
    shared.append(shared)
    first, second = through([shared, shared])
    assert first is second is first[1]


@pytest.mark.parametrize(
    ("value", "options", "said"),
    [
        ((n for n in ()), {}, "generator cannot be stored as pickle"),
        ({"a": (1, 2)}, {"serializer": "json"}, "JSON would not give back a tuple"),
        ({1: 2}, {"serializer": "json"}, "a key that is not a string"),
    ],
)
def test_a_value_that_cannot_be_stored_fails_its_step(through, value, options, said):
    with pytest.raises(BarcaError, match=said) as caught:
        through(value, **options)
    assert caught.value.code == 1
    assert "made" in caught.value.error


def test_a_value_that_would_not_load_fails_its_own_step_and_the_earlier_result_stays(project):
    project.pipeline("""
        class Odd(Exception):
            def __init__(self, a, b): super().__init__(a)
        @asset
        def out(): return Odd(1, 2) if unseen("odd") else 1
    """)
    project.get("out"), project.write("odd", "yes")
    assert "Odd cannot be stored" in project.error("get", "out", "--refresh", "out", code=1)
    assert project.get("out") == 1


def test_the_command_line_prints_strict_json_for_any_value(project):
    project.pipeline("""
        import dataclasses, datetime
        @dataclasses.dataclass
        class Row:
            day: datetime.date
        @asset
        def out(): return {1: (float("nan"), {2, 1}), "row": Row(datetime.date(2026, 1, 2))}
    """)
    assert project.get("out") == {"1": [None, [1, 2]], "row": {"day": "2026-01-02"}}
