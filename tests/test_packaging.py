"""The bundle and its members stay in step, and each way of installing them gives a working Barca."""

import json
import shutil
import site
import subprocess
import sys
import tomllib
import venv

import pytest
from harness import REPOSITORY

CORE = ["barca-kernel", "barca-store-sqlite", "barca-exec-process", "barca-cli"]
MEMBERS = sorted([*REPOSITORY.glob("barca-*/"), *REPOSITORY.glob("plugins/*/")])


def read(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())


def test_the_bundle_repeats_its_members():
    bundle, members = read(REPOSITORY), {folder: read(folder) for folder in MEMBERS}
    project = bundle["project"]
    packages, points, scripts, needed = [], {}, {}, set()
    for folder, member in members.items():
        inside = folder.relative_to(REPOSITORY)
        packages += [
            f"{inside}/{p}"
            for p in member["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
        ]
        scripts.update(member["project"].get("scripts", {}))
        for group, entries in member["project"].get("entry-points", {}).items():
            points.setdefault(group, {}).update(entries)
        own = [d for d in member["project"]["dependencies"] if d.startswith("barca")]
        assert all(name.endswith(f"=={project['version']}+src") for name in own)
        assert own or folder.name == "barca-kernel"
        assert member["project"]["version"] == project["version"] + "+src"
        others = set(member["project"]["dependencies"]) - set(own)
        if folder.parent == REPOSITORY:
            needed |= others
        extras = member["project"].get("optional-dependencies", {}).values()
        assert others.union(*extras) <= {
            *project["dependencies"],
            *project["optional-dependencies"]["all"],
        }
    assert sorted(bundle["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]) == sorted(
        packages
    )
    assert (project["entry-points"], project["scripts"], set(project["dependencies"])) == (
        points,
        scripts,
        needed,
    )
    assert set().union(*project["optional-dependencies"].values()) == set(
        project["optional-dependencies"]["all"]
    )


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def third_parties(tmp_path_factory):
    """This environment's libraries without Barca, so that no test needs a package index."""
    folder = tmp_path_factory.mktemp("libraries") / "site-packages"
    folder.mkdir()
    for entry in (REPOSITORY / site.getsitepackages()[0]).iterdir():
        if "barca" not in entry.name and entry.suffix != ".pth":
            (folder / entry.name).symlink_to(entry)
    return folder


@pytest.mark.parametrize("parts", [["."], CORE], ids=["bundle", "core"])
def test_built_wheels_run_the_example_outside_the_checkout(tmp_path, third_parties, parts):
    for part in parts:
        call(
            sys.executable,
            "-m",
            "hatchling",
            "build",
            "-t",
            "wheel",
            "-d",
            tmp_path,
            cwd=REPOSITORY / part,
        )
    venv.create(tmp_path / "env", symlinks=True)
    install = [sys.executable, "-m", "uv", "pip", "install", "--offline", "--no-deps", "--no-cache"]
    call(*install, "--python", tmp_path / "env/bin/python", *tmp_path.glob("*.whl"), cwd=tmp_path)
    next(tmp_path.glob("env/lib/*/site-packages")).joinpath("libraries.pth").write_text(
        str(third_parties)
    )
    example = shutil.copytree(
        REPOSITORY / "examples/sales", tmp_path / "sales", ignore=lambda *_: [".barca"]
    )
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}

    def barca(*words):
        return json.loads(call(tmp_path / "env/bin/barca", *words, cwd=example, env=env))

    rows = [line.split(",") for line in (example / "orders.csv").read_text().splitlines()[1:]]
    revenue = sum(int(row[4]) * float(row[5]) for row in rows)
    assert barca("get", "summary")["final_output"]["revenue"] == pytest.approx(revenue)
    assert barca("run", "announce")["steps_executed"] == 1
    assert len(barca("plugins")["plugins"]) == (len(CORE) if parts == CORE else len(MEMBERS))
