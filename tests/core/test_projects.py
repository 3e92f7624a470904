"""Roots, discovery, layouts and settings."""

import pytest

ONE = "@asset\ndef {}(): return 1\n"


def ids(project, *words, **options):
    return sorted(node["id"] for node in project.json("list", *words, **options)["nodes"])


def test_discovery_skips_what_is_not_a_pipeline(project):
    for name in ".hidden/a", "env/lib/a", "build/a", "tests/a", "test_a", "a_test", "flows/real":
        project.pipeline(ONE.format("x"), f"{name}.py")
    project.write("env/pyvenv.cfg", "")
    project.write("script.py", "import barca, witness\nwitness.called('script')\nbarca.get('x')")
    project.write("broken.py", "def (")
    assert ids(project) == ["flows/real.py:x"]
    assert (project.get("x"), project.calls()) == (1, [])
    assert ids(project, "tests/a.py") == ["tests/a.py:x"]


def test_a_linked_folder_is_discovered_once_and_under_one_name(project):
    for release in 1, 2:
        project.pipeline(f"@asset\ndef out(): return {release}", f".releases/{release}/flow.py")
    project.pipeline(ONE.format("plain"), "flows/plain.py")
    project.pipeline(ONE.format("neighbour"), "../beside/other.py")
    links = {"repo": ".releases/1", "a_twin": "flows", "flows/loop": "..", "up": "..", "gone": "x"}
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    assert ids(project) == ["flows/plain.py:plain", "repo/flow.py:out"]
    assert ids(project, "repo") == ids(project, "flow.py", cwd="repo") == ["repo/flow.py:out"]
    assert project.get("out") == 1
    (project.root / "repo").unlink()
    (project.root / "repo").symlink_to(".releases/2")
    assert project.get("out") == 2
    project.write("barca.toml", '[discovery]\nexclude = ["repo"]')
    assert ids(project) == ["flows/plain.py:plain"]


def test_include_and_exclude_adjust_discovery(project):
    for name in "a", "scratch/b", "tests/c":
        project.pipeline(ONE.format("x"), f"{name}.py")
    project.write("barca.toml", b'\xef\xbb\xbf[discovery]\r\nexclude = ["scratch/**"]\r\n')
    assert ids(project) == ["a.py:x"]
    project.write("barca.toml", '[discovery]\ninclude = ["*/*.py"]\nexclude = ["scratch"]')
    assert ids(project) == ["tests/c.py:x"]


@pytest.mark.parametrize(
    "link", ["from flows.a import raw", "raw = 'flows/a.py:raw'", "raw = 'raw'"]
)
def test_a_path_narrows_the_project_and_inputs_are_followed(project, link):
    project.pipeline(ONE.format("raw") + ONE.format("spare"), "flows/a.py")
    project.pipeline(
        f"{link}\n@asset(inputs={{'n': raw}})\ndef out(n):\n    called('out')", "flows/b.py"
    )
    assert ids(project, "b.py", cwd="flows") == ["flows/a.py:raw", "flows/b.py:out"]
    project.get("out", "b.py", cwd="flows"), project.get("out")
    assert project.calls() == ["out"]


LAYOUTS = {
    "flat": ("", "import lib", []),
    "folder": ("flows/", "import lib", []),
    "namespace": ("flows/", "from . import lib", []),
    "package": ("shop/flows/", "from shop.flows import lib", ["shop", "shop/flows"]),
    "src": ("src/shop/", "from shop import lib", ["src/shop"]),
    "nested-package": ("apps/my app/shop/", "from shop import lib", ["apps/my app/shop"]),
    "named-like-python": ("email/", "import lib", []),
    "dotted-folder": ("v1.2/", "import lib", []),
}


@pytest.mark.parametrize(("folder", "statement", "packages"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_runs_and_follows_its_helpers(project, folder, statement, packages):
    for package in packages:
        project.write(f"{package}/__init__.py", "")
    project.write(f"{folder}lib.py", "N = 1")
    body = "class Box:\n    n = lib.N\n@asset\ndef box(): return Box()\n"
    project.pipeline(f"{statement}\n{body}", f"{folder}flow.py")
    project.pipeline("@asset(inputs={'box': 'box'})\ndef out(box): return box.n")
    assert project.get("out") == 1
    project.write(f"{folder}lib.py", "N = 2")
    project.get("box")
    assert project.get("out") == 2


def test_folders_can_have_helpers_and_files_of_the_same_name(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    for side in "east", "west":
        project.write(f"{side}/helpers.py", f"SIDE = '{side}'")
        project.pipeline(
            f"import helpers\n@asset\ndef {side}(): return helpers.SIDE", f"{side}/assets.py"
        )
    project.pipeline("""
        from east.assets import east
        from west.assets import west
        @asset(inputs={"a": east, "b": west})
        def out(a, b): return [a, b, east(), west()]
    """)
    assert project.get("out") == ["east", "west"] * 2
    project.write("west/helpers.py", "SIDE = 'left'")
    assert project.get("out") == ["east", "left"] * 2


def test_code_on_the_python_path_is_project_code(project, tmp_path):
    (tmp_path / "shared_lib.py").write_text("N = 1\nUNUSED = 1")
    project.env["PYTHONPATH"] = str(tmp_path)
    project.pipeline(
        "import shared_lib\n@asset\ndef out():\n    called('out'); return shared_lib.N"
    )
    for text, value in ("N = 1\nUNUSED = 1", 1), ("N = 1\nUNUSED = 2", 1), ("N = 2", 2):
        (tmp_path / "shared_lib.py").write_text(text)
        assert project.get("out") == value
    assert project.calls() == ["out", "out"]


def test_a_moved_checkout_keeps_its_results(project):
    project.write("n", "1")
    project.pipeline("""
        import logging, pathlib
        log = logging.getLogger(__name__)
        @asset
        def out(): return log and (pathlib.Path(__file__).parent / "n").read_text()
    """)
    project.get("out")
    project.root = project.root.rename(project.root.with_name("moved"))
    assert project.json("get", "out")["steps_executed"] == 0


def test_environments_are_apart_and_state_ignores_itself(new_project):
    new_project.pipeline("@asset\ndef out(): called('out')")
    for words in (), ("--env", "prod"), ("--env", "prod"):
        new_project.get("out", *words)
    assert new_project.calls() == ["out", "out"]
    assert new_project.read(".barca/.gitignore") == "*\n"
    assert "cannot name an environment" in new_project.error("get", "--env", "../up")


@pytest.mark.parametrize(
    ("settings", "words", "said"),
    [
        ("executer = 'x'", ["get"], "Did you mean 'executor'?"),
        ("[discovery]\nexclude = 'a'", ["get"], "a list of strings"),
        ("[discovery\n", ["get"], "line 1"),
        ("[execution]\npool_size = 0", ["get"], "at least 1"),
        ("store = 'sqlight'", ["get"], "Did you mean 'sqlite'?"),
        ("disable_plugins = ['process']", ["get"], "no executor named 'process' is installed"),
        ("disable_plugins = ['sqlite']", ["get"], "no store named 'sqlite' is installed"),
        ("", ["get", "totl"], "Did you mean 'total'?"),
        ("", ["get", "total", "pipline.py"], "Did you mean 'pipeline.py'?"),
        ("", ["get", "total", "--refresh", "totl"], "Did you mean 'total'?"),
        ("", ["get", "total", "--partition", "k=a"], "unknown partition dimension 'k'"),
        ("", ["run", "total"], "barca get total"),
    ],
)
def test_bad_input_names_its_remedy_and_writes_nothing(new_project, settings, words, said):
    new_project.write("barca.toml", settings), new_project.pipeline(ONE.format("total"))
    assert said in new_project.error(*words)
    assert not (new_project.root / ".barca").exists()


def test_an_ambiguous_name_lists_the_ids(project):
    project.pipeline(ONE.format("x"), "a.py"), project.pipeline(ONE.format("x"), "b.py")
    assert "a.py:x, b.py:x" in project.error("get", "x")
    assert project.get("b.py:x") == 1


@pytest.mark.parametrize(
    "source",
    [
        "\ufefffrom barca import asset\r\n@asset\r\ndef out():\r\n\treturn 'é'".encode(),
        "# coding: cp1252\nfrom barca import *\n\f\n@asset\ndef out(): return 'é'\n".encode(
            "cp1252"
        ),
        "from barca import (\n  asset as a,\n)\r@a\rdef out(): return 'é'\r".encode(),
    ],
)
def test_a_file_is_read_as_python_reads_it(project, source):
    project.write("données/1 étape.py", source)
    assert project.get("out") == "é"


def test_a_file_that_cannot_be_a_pipeline_is_not_passed_over_in_silence(project):
    project.write("pipeline.py", "@asset\ndef a(): return 1")
    assert "import `asset` from `barca`" in project.barca("get", "a", code=2).stderr
    project.write("pipeline.py", "from\N{NO-BREAK SPACE}barca import asset\n@asset\ndef a(): pass")
    assert "pipeline.py:1: SyntaxError" in project.error("get", "a")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("from barca import assets\n@assets\ndef b(): pass", "Did you mean 'asset'?"),
        ("import barca\n\n@barca.Task(retries=1)\ndef b(): pass", "b.py:3: unknown decorator"),
        ("from barca import asset\r\n@asset\r\ndef b(): pass".encode("utf-16"), "as UTF-8"),
    ],
)
def test_a_file_that_was_meant_as_a_pipeline_is_told_what_it_lacks(project, source, said):
    project.pipeline("@asset\ndef a(): return 1")
    project.write("b.py", source)
    assert said in project.error("get")
    project.write("b.py", "from barca import *\nfrom functools import *\n@cache\ndef b(): pass")
    assert project.get() == 1
