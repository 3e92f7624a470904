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
