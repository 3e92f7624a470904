"""`barca.tuples.NamedTuple` passes for the standard one."""

from __future__ import annotations

import pickle

import pytest

from barca.tuples import NamedTuple


class Signal(NamedTuple):
    """A message that needs no fields."""


def test_a_record_may_have_no_fields():
    assert type(pickle.loads(pickle.dumps(Signal()))) is Signal


def test_defaults_come_last():
    with pytest.raises(TypeError, match="no default follows"):

        class Muddled(NamedTuple):
            first: int = 1
            second: int


@pytest.mark.parametrize(
    ("values", "named"), [((), {}), ((1, 2, 3), {}), ((1,), {"first": 1}), ((), {"second": 2})]
)
def test_even_the_first_call_is_checked(values, named):
    class Pair(NamedTuple):
        first: int
        second: int = 0

    with pytest.raises(TypeError, match="argument"):
        Pair(*values, **named)
