"""Records behave as the standard library's named tuples do."""

from __future__ import annotations

import copy
import pickle
import typing

import pytest

from barca.records import Read


class Standard(typing.NamedTuple):
    kind: str
    name: str
    fingerprint: str = ""
    detail: object = None


@pytest.mark.parametrize("use", [
    lambda record: record("file", name="a"),
    lambda record: record("file", "a")._replace(detail=1)._asdict(),
    lambda record: repr(record("file", "a")).removeprefix(record.__name__),
    lambda record: copy.deepcopy(record("file", "a", detail=[1])).detail,
    lambda record: (record._fields, record._field_defaults, record.__match_args__),
])  # fmt: skip
def test_a_record_gives_what_the_standard_class_gives(use):
    assert use(Read) == use(Standard)


def test_a_record_pickles_and_refuses_changes_and_unknown_fields():
    read = pickle.loads(pickle.dumps(Read("file", "a")))
    assert (type(read), read.name) == (Read, "a")
    for misuse in lambda: Read("file", "a", size=1), lambda: read._replace(size=1):
        with pytest.raises(TypeError, match="size"):
            misuse()
    for field in "name", "size":
        with pytest.raises(AttributeError):
            setattr(read, field, 1)
