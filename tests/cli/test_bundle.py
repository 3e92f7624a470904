"""The command keeps its bytecode in one file, which must never stand in for other source."""

import shutil
from pathlib import Path

import pytest

import barca_cli
import barca_start


@pytest.fixture
def installed(project, tmp_path):
    """A copy of the command's own packages, with which one command has been run."""
    folder = tmp_path / "installed"
    for package in barca_start, barca_cli:
        shutil.copytree(Path(package.__file__).parent, folder / package.__name__)
    for bundle in folder.rglob("*.bundle"):
        bundle.unlink()
    project.env.update(PYTHONPATH=str(folder), PYTHONDONTWRITEBYTECODE="")
    assert "to begin:" in project.barca("--help").stdout
    return folder


def bundle_in(folder):
    [bundle] = folder.rglob("*.bundle")
    return bundle


def test_the_bundle_is_what_runs_and_is_written_once(project, installed):
    bundle = bundle_in(installed)
    bundle.write_bytes(changed := bundle.read_bytes().replace(b"to begin:", b"to start:"))
    assert "to start:" in project.barca("--help").stdout
    assert bundle.read_bytes() == changed


def test_an_edited_module_takes_the_place_of_its_bundled_code(project, installed):
    main = installed / "barca_cli/main.py"
    main.write_text(main.read_text().replace("to begin:", "to get going:"))
    assert "to get going:" in project.barca("--help").stdout
    assert b"to get going:" in bundle_in(installed).read_bytes()


def test_a_module_that_shadows_a_bundled_one_is_found_first(project, installed):
    (installed / "gettext.py").write_text(
        "print('shadowed', flush=True)\ngettext = str\nngettext = max"
    )
    assert "shadowed" in project.barca("--help").stdout


@pytest.mark.parametrize("kept", [0, 5, 50_000, -3])
def test_a_bundle_that_was_cut_short_is_made_again(project, installed, kept):
    bundle = bundle_in(installed)
    bundle.write_bytes(short := bundle.read_bytes()[:kept])
    assert "to begin:" in project.barca("--help").stdout
    assert bundle.read_bytes() != short
    bundle.write_bytes(bundle.read_bytes().replace(b"to begin:", b"to start:"))
    assert "to start:" in project.barca("--help").stdout


@pytest.mark.parametrize("name", ["barca_helpers", "colorsys"])
def test_a_project_module_is_not_kept_whatever_its_name(project, installed, name):
    project.pipeline(f"""
        import importlib
        @asset
        def out(): return importlib.import_module({name!r}).N
    """)
    for number in range(3):
        project.write(f"{name}.py", f"N = {number}")
        assert project.get("out", "--executor", "inline") == number
        assert project.get("out", "--refresh-all") == number
    assert bytes(project.root) not in bundle_in(installed).read_bytes()
