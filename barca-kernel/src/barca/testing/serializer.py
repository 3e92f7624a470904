"""What every `barca.protocols.Serializer` has to do."""

from __future__ import annotations

from collections import OrderedDict
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest

from barca import Kernel, hookimpl
from barca.errors import StepFailed
from barca.protocols import Serializer
from barca.values import Artifact, Lost, Values

FORMAT = "contract"
# Values that formats tend to change on the way.
AWKWARD = [
    None, True, 1, 1.0, -0.0, 2**70, float("nan"), float("inf"), "", "1", "é\r\n\0", "\ud800", b"\xff",
    (1, 2), [(1, 2)], [], {}, {1: "a"}, {"b": 1, "a": None}, {1}, OrderedDict(a=1), date(2020, 1, 2),
    Decimal("1.10"), [{"a": 1}, {"b": "2"}],
]  # fmt: skip


class SerializerContract:
    """Supply two fixtures: `serializer`, an object or an installed one's name, and `examples`.

    `examples` is a list of values that it stores. Override `assert_same` if `==` cannot
    compare them.
    """

    def assert_same(self, loaded: Any, original: Any) -> None:
        """They are already known to be of the same type."""
        assert loaded == original

    @pytest.fixture
    def stored(self, serializer: Serializer | str, tmp_path: Path) -> Values:
        class Plugin:
            @hookimpl
            def barca_serializers(self) -> dict[str, Serializer]:
                return {} if isinstance(serializer, str) else {FORMAT: serializer}

        return Kernel(tmp_path, store="memory", plugins=[Plugin()]).values

    @pytest.fixture
    def format(self, serializer: Serializer | str) -> str:
        return serializer if isinstance(serializer, str) else FORMAT

    def test_examples_come_back(self, stored: Values, format: str, examples: list[Any]) -> None:
        assert examples, "the contract needs at least one example"
        for example in examples:
            loaded = stored.load(stored.dump(example, format))
            assert type(loaded) is type(example)
            self.assert_same(loaded, example)

    def test_each_load_is_a_copy(self, stored: Values, format: str, examples: list[Any]) -> None:
        for example in examples:
            blob = stored.dump(example, format)
            if type(example).__hash__ is None:  # The sign of a value that can be changed.
                first = stored.load(blob)
                assert first is not example and first is not stored.load(blob)

    def test_a_value_gives_the_same_bytes_each_time(
        self, stored: Values, format: str, examples: list[Any]
    ) -> None:
        """Otherwise `cutoff=True` would never cut anything off."""
        for example in examples:
            assert stored.dump(example, format) == stored.dump(example, format)

    def test_it_refuses_what_it_would_change(self, stored: Values, format: str) -> None:
        for value in AWKWARD:
            accepted = stored.serializer(format).accepts(value)
            try:
                blob = stored.dump(value, format)
            except StepFailed:
                assert not accepted, f"it accepts {value!r}, but cannot store it"
            else:
                assert repr(stored.load(blob)) == repr(value)

    def test_damage_is_noticed(self, stored: Values, format: str, examples: list[Any]) -> None:
        """It is, for any serializer that reads through `Artifact.read` or `Artifact.path`."""
        for example in examples:
            blob = stored.dump(example, format)
            damaged = Artifact(blob, stored).read() + b" "
            if blob.data is None:
                Path(stored.fetch(blob)).write_bytes(damaged)
            with pytest.raises(Lost):
                stored.load(blob if blob.data is None else blob._replace(data=damaged))
