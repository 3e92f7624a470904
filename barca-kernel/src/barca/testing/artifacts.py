"""What every `barca.protocols.ArtifactStore` has to do."""

from __future__ import annotations

import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from barca import Kernel
from barca.digests import digest_bytes
from barca.protocols import ArtifactStore

DATA = bytes(range(256)) * 64


def name_of(data: bytes) -> str:
    return f"{digest_bytes(data)}.pickle"


def put(store: ArtifactStore, data: bytes = DATA, name: str = "") -> str:
    Path(staged := store.stage()).write_bytes(data)
    store.put(staged, name := name or name_of(data))
    return name


def read(store: ArtifactStore, name: str) -> bytes:
    return Path(store.fetch(name)).read_bytes()


class ArtifactStoreContract:
    """Supply the fixture `store`: an empty artifact store."""

    def test_a_new_store_is_empty(self, store: ArtifactStore) -> None:
        assert list(store.entries()) == []
        assert not store.has(name_of(DATA), len(DATA))
        with pytest.raises(FileNotFoundError):
            store.fetch(name_of(DATA))

    @pytest.mark.parametrize("data", [b"", DATA], ids=["empty", "bytes"])
    def test_a_file_comes_back(self, store: ArtifactStore, data: bytes) -> None:
        name = put(store, data)
        assert store.has(name, len(data))
        assert not store.has(name, len(data) + 1)
        assert read(store, name) == read(store, name) == data

    def test_a_staged_file_is_in_the_store_only_once_it_is_put(self, store: ArtifactStore) -> None:
        Path(staged := store.stage()).write_bytes(DATA)
        assert store.stage() != staged
        assert list(store.entries()) == []
        store.put(staged, name_of(DATA))
        assert not os.path.exists(staged)

    def test_entries_have_name_size_and_time(self, store: ArtifactStore) -> None:
        sizes = {put(store, data): len(data) for data in (DATA, DATA * 2, DATA)}
        entries = list(store.entries())
        assert sorted((name, size) for name, size, _ in entries) == sorted(sizes.items())
        assert [written for _, _, written in entries] == pytest.approx([time.time()] * 2, abs=600)

    def test_putting_replaces_damaged_bytes(self, store: ArtifactStore) -> None:
        put(store, DATA[::-1], name_of(DATA))
        assert read(store, put(store)) == DATA

    def test_discarded_bytes_are_not_handed_out_again(self, store: ArtifactStore) -> None:
        Path(path := store.fetch(name := put(store))).chmod(0o644)
        Path(path).write_bytes(DATA[::-1])
        store.discard(name)
        with suppress(FileNotFoundError):  # A store that has another copy may serve that.
            assert read(store, name) == DATA
        assert read(store, put(store)) == DATA

    def test_deleting_removes_that_file_alone(self, store: ArtifactStore) -> None:
        gone, kept = put(store), put(store, DATA * 2)
        store.fetch(gone)
        store.delete(gone)
        assert not store.has(gone, len(DATA))
        assert [name for name, _, _ in store.entries()] == [kept]
        with pytest.raises(FileNotFoundError):
            store.fetch(gone)
        store.delete(gone)
        store.discard(gone)

    def test_a_file_that_was_put_again_escapes_deletion(self, store: ArtifactStore) -> None:
        put(store)
        ((name, _, written),) = store.entries()
        store.delete(name, written - 60)
        assert read(store, name) == DATA
        store.delete(name, written)
        assert list(store.entries()) == []

    def test_a_file_that_is_being_written_is_not_abandoned(self, store: ArtifactStore) -> None:
        Path(store.stage()).write_bytes(DATA)
        assert list(store.abandoned()) == []

    def test_a_pickled_copy_is_the_same_store(self, store: ArtifactStore) -> None:
        ours = put(store)
        copy = pickle.loads(pickle.dumps(store))
        assert read(copy, ours) == DATA
        assert read(store, put(copy, DATA * 2)) == DATA * 2

    def test_a_reader_never_sees_half_a_file(self, store: ArtifactStore) -> None:
        data = DATA * 16
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(lambda _: read(store, put(store, data)) == data, range(12)))

    def test_a_lost_result_is_computed_again(self, store: ArtifactStore, tmp_path: Path) -> None:
        (root := tmp_path / "contract").mkdir()
        (root / "contract_pipeline.py").write_text(
            "from barca import asset\n@asset\ndef large(): return list(range(5000))\n"
        )
        with Kernel(root, store="memory", artifacts=store) as kernel:
            assert kernel.get("large") == kernel.get("large") == list(range(5000))
            ((name, _, _),) = store.entries()
            store.delete(name)
            assert kernel.get("large") == list(range(5000))
            assert [run["steps_executed"] for run in kernel.history()] == [1, 0, 1]
