"""A search is kept so that it can be checked by making it again."""

import os
from pathlib import Path

import pytest

from barca_builtin.tracking.searches import naming_from


@pytest.mark.parametrize("folder", [".", "a", "a/b/..", "a/../a", "{root}", "{root}/a"])
@pytest.mark.parametrize("pattern", ["*", "*/", "**", "**/*", "../*", "*/../*", "../a/*"])
def test_matches_are_named_as_relpath_names_them(tmp_path, monkeypatch, folder, pattern):
    root = tmp_path / "a"
    (root / "a/b/c..d").mkdir(parents=True)
    (root / "a/a").touch()
    monkeypatch.chdir(root)
    start = Path(folder.format(root=root))
    matches = list(start.glob(pattern))
    assert matches
    assert list(map(naming_from(start), matches)) == [os.path.relpath(m, start) for m in matches]
