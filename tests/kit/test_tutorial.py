"""The package of docs/writing-plugins.md, which is examples/barca-text."""

import re
import sys
from pathlib import Path

from harness import REPOSITORY

PACKAGE = REPOSITORY / "examples/barca-text"
PAGE = (REPOSITORY / "docs/writing-plugins.md").read_text()
SHOWN = dict(re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```$', PAGE, re.MULTILINE | re.DOTALL))


def test_the_page_shows_the_package_as_it_is():
    files = [*PACKAGE.rglob("*.py"), PACKAGE / "pyproject.toml"]
    real = {str(file.relative_to(PACKAGE.parent)): file.read_text() for file in files}
    assert {name: text for name, text in SHOWN.items() if name != "pipeline.py"} == real


def test_the_package_installs_runs_and_passes_its_tests(project, tmp_path):
    def python(*words):
        return project.barca("-B", "-m", *words, program=sys.executable).stdout

    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir"]
    python("pip", "install", *offline, "--target", site := tmp_path / "site", PACKAGE)
    project.env.update(PYTHONPATH=str(site), XDG_CACHE_HOME=str(tmp_path / "cache"))
    project.write("pipeline.py", SHOWN["pipeline.py"])
    assert project.json("words", "greeting") == {"words": 4}
    path = Path(project.barca("get", "greeting", "-o", "path").stdout.strip())
    assert (path.suffix, project.read(path)) == (".txt", "Hello from a plugin")
    project.write("test_text.py", SHOWN["barca-text/tests/test_text.py"])
    project.env.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert " passed" in python("pytest", "test_text.py")
