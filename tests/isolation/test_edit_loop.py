"""An edit imports the project again, and not its libraries."""

import pytest
from harness import eventually

PIPELINE = """
import numpy
@asset
def out(): return [id(numpy), hash("new process"), 1]
"""


def test_an_edit_keeps_the_libraries(project, kernel):
    project.pipeline(PIPELINE)
    *before, _ = kernel.get("out")
    project.edit("1]", "helper.N]"), project.edit("import numpy", "import numpy, helper")
    project.write("helper.py", "N = 2")
    assert kernel.get("out") == [*before, 2]


def test_a_variable_that_a_library_reads_as_it_loads_is_set_first(project, kernel):
    project.pipeline("import polars\n@asset\ndef out(): return polars.thread_pool_size(), SEEN")
    project.edit("import polars", "SEEN = 0\nimport polars")
    kernel.get("out")
    project.write(".env", "POLARS_MAX_THREADS=37")
    project.edit(
        "SEEN = 0", "import dotenv, sys\ndotenv.load_dotenv()\nSEEN = 'polars' in sys.modules"
    )
    assert kernel.get("out") == (37, False)
    project.write(".env", "")
    project.edit("dotenv.load_dotenv()", "import os; os.environ['POLARS_MAX_THREADS'] = '38'")
    assert kernel.get("out") == (38, False)


def test_a_new_module_takes_the_place_of_one_that_a_library_imported(project, kernel):
    project.pipeline("import yaml\n@asset\ndef out(): return 1")
    kernel.get("out")
    project.write("yaml.py", "OURS = 2"), project.edit("return 1", "return yaml.OURS")
    assert kernel.get("out") == 2


def test_exit_handlers_run_when_a_step_s_process_ends(project, kernel):
    project.pipeline("""
        import atexit
        @asset
        def out(): atexit.register(called, "exit")
    """)
    kernel.get("out")
    assert eventually(project.calls) == ["exit"]


def test_an_edit_keeps_a_library_that_only_a_later_step_imports(project, kernel):
    project.pipeline("import yaml\n@asset\ndef first(): return 1", "first.py")
    project.pipeline("""
        from barca import asset_ref
        @asset(inputs={"x": asset_ref("first.py:first")})
        def out(x):
            import numpy
            return [id(numpy.zeros), id(numpy), 1]
    """)
    *before, _ = kernel.get("out")
    project.edit("1]", "2]")
    assert kernel.get("out") == [*before, 2]


@pytest.mark.parametrize("how", ["update(POLARS_MAX_THREADS='37')", "update({NAME: '37'})"])
def test_a_step_can_set_a_variable_before_it_imports_the_library(project, kernel, how):
    project.pipeline(f"""
        import os
        {"NAME = 'POLARS_MAX_THREADS'" * ("NAME" in how)}
        @asset
        def out():
            os.environ.{how}
            import polars
            return polars.thread_pool_size()
    """)
    assert kernel.get("out") == 37


@pytest.mark.parametrize(
    ("name", "library", "setting"),
    [
        ("FSSPEC_S3_LIMIT", "fsspec", "config.conf['s3']['limit']"),
        ("PILLOW_BLOCKS_MAX", "PIL.Image", "core.get_blocks_max()"),
    ],
)
def test_a_file_can_set_a_variable_before_it_imports_the_library(project, name, library, setting):
    project.pipeline(f"""
        import os
        os.environ["{name}"] = "37"
        import {library}
        @asset
        def out(): return int({library}.{setting})
    """)
    assert project.get("out") == 37


@pytest.mark.parametrize(
    ("steering", "library", "found"),
    [
        ("sys.path.insert(0, 'vendor')", "yaml", "yaml.WIDTH"),
        ("sys.path = ['vendor', *sys.path]", "yaml", "yaml.WIDTH"),
        ("import helper; helper.use_vendored()", "yaml", "yaml.WIDTH"),
        ("folders = sys.path; folders.insert(0, 'vendor')", "yaml", "yaml.WIDTH"),
        ("import helper; _ = helper.use_vendored()", "yaml", "yaml.WIDTH"),
        ("import certifi; certifi.where = lambda: 7", "requests", "requests.certs.where()"),
        (
            "import logging; logging.setLoggerClass(type('L', (logging.Logger,), {'n': 7}))",
            "urllib3",
            "logging.getLogger('urllib3').n",
        ),
        ("sys.modules['_ssl'] = None", "urllib3", "urllib3.util.ssl_.SSLContext or 7"),
        ("os.chdir('vendor')", "matplotlib", "matplotlib.rcParams['lines.linewidth']"),
        ("os.environ['HOME'] = os.getcwd()", "matplotlib", "matplotlib.rcParams['font.size']"),
    ],
)
def test_a_file_can_steer_what_its_import_of_a_library_finds(project, steering, library, found):
    project.write("vendor/yaml.py", "WIDTH = 7")
    project.write("vendor/matplotlibrc", "lines.linewidth: 7")
    project.write(".config/matplotlib/matplotlibrc", "font.size: 7")
    project.env.pop("XDG_CONFIG_HOME", None)
    project.write("helper.py", "def use_vendored(): from sys import path; path.insert(0, 'vendor')")
    project.pipeline(f"""
        import os, sys
        {steering}
        import {library}
        FOUND = {found}
        assert FOUND == 7  # A failed import is made again too.
        @asset
        def out(): return FOUND
    """)
    assert project.get("out") == 7


def test_no_import_finds_fsspec_without_the_endpoint_from_a_dotenv_file(project):
    project.write(".env", "FSSPEC_S3_ENDPOINT_URL=http://127.0.0.1:1")
    project.pipeline("""
        import os
        os.environ.update([open(".env").read().split("=")])
        import fsspec
        called(fsspec.config.conf.get("s3"))
        for name in "ab":
            asset(name=name)(lambda: 1)
    """)
    project.barca("get")
    assert set(project.calls()) == {"{'endpoint_url': 'http://127.0.0.1:1'}"}


@pytest.mark.parametrize(
    "source",
    [
        "import numpy, dotenv\ndotenv.load_dotenv()\nimport yaml",
        "import warnings\nwarnings.filterwarnings('ignore')\nimport numpy",
        "import numpy, sys\nsys.path.insert(0, 'src')",
    ],
)
def test_an_edit_keeps_a_library_that_nothing_can_have_changed(project, kernel, source):
    project.write(".env", "OMP_NUM_THREADS=1")
    project.pipeline(source + "\ncalled('import')\n@asset\ndef out(): return [0, id(numpy.zeros)]")
    _, *before = kernel.get("out")
    project.edit("[0,", "[1,")
    assert kernel.get("out") == [1, *before]
    assert project.calls() == ["import", "import"]


def test_each_key_can_set_up_a_library_before_it_imports_it(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    project.write(".env", "POLARS_MAX_THREADS=37")
    project.pipeline("""
        import os, dotenv
        from unittest import mock
        def set_up(): dotenv.load_dotenv()
        @asset(partitions={"k": partitions(["a", "b", "c"])})
        def out(k):
            with mock.patch.dict(os.environ, FSSPEC_MEMORY_TAG=k):
                set_up()
                import fsspec, polars
                return [fsspec.config.conf["memory"]["tag"], polars.thread_pool_size()]
    """)
    assert list(project.get("out").values()) == [["a", 37], ["b", 37], ["c", 37]]


SET = "os.environ['POLARS_MAX_THREADS'] = '37'"


@pytest.mark.parametrize(
    ("top", "step"),
    [
        (f"if os.environ.get('DEBUG'): import polars\n{SET}\nimport polars", "pass"),
        (f"class Settings: {SET}\nimport polars", "pass"),
        ("def set_up(): import settings\nnothing = set_up()\nimport polars", "pass"),
        ("", "import settings"),
        ("env = os.environ\ndef set_up(): env['POLARS_MAX_THREADS'] = '37'", "set_up()"),
    ],
)
def test_a_variable_is_set_first_however_that_is_written(project, top, step):
    project.env["BARCA_POOL_SIZE"] = "1"
    project.write("settings.py", f"import os\n{SET}")
    project.pipeline(
        f"import os\n{top}\n@asset(partitions={{'k': partitions(range(3))}})\n"
        f"def out(k): {step}; import polars; return polars.thread_pool_size()"
    )
    assert list(project.get("out").values()) == [37] * 3


def test_a_function_that_no_key_calls_costs_the_keys_no_import(project, tmp_path):
    (site := tmp_path / "site-packages").mkdir()
    (site / "slow.py").write_text("import os\nIMPORTED_BY = os.getpid()")
    project.env.update(BARCA_POOL_SIZE="1", PYTHONPATH=str(site))
    project.pipeline("""
        import os
        def seed(): os.environ["PYTHONHASHSEED"] = "1"
        @asset(partitions={"k": partitions(range(4))})
        def out(k):
            import slow
            return slow.IMPORTED_BY
    """)
    assert len(set(project.get("out").values())) <= 2


def test_a_plot_that_pandas_makes_follows_the_project_s_matplotlibrc(project, kernel):
    project.pipeline("""
        import pandas
        @asset(partitions={"k": partitions(range(2))})
        def width(k): return float(pandas.Series([k]).plot().lines[0].get_linewidth())
    """)
    assert set(kernel.get("width").values()) == {1.5}
    for width in 7, 3:
        project.write("matplotlibrc", f"lines.linewidth: {width}")
        assert set(kernel.get("width").values()) == {width}


def test_plots_follow_the_project_s_matplotlibrc(project, kernel):
    project.pipeline("""
        import matplotlib
        @asset
        def size(): return matplotlib.rcParams["font.size"]
        @asset
        def other(): called("other")
    """)
    assert (kernel.get("size"), kernel.get("other")) == (10, None)
    for size in 7, 22:
        project.write("matplotlibrc", f"font.size: {size}")
        assert (kernel.get("size"), kernel.get("other")) == (size, None)
    assert project.calls() == ["other"]


def test_later_keys_find_the_library_that_another_library_imported_for_the_first(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    project.pipeline("""
        import sys, fsspec
        @asset(partitions={"k": partitions(range(3))})
        def out(k):
            was_there = "s3fs" in sys.modules
            fsspec.get_filesystem_class("s3")
            return was_there
    """)
    assert list(project.get("out").values()) == [False, True, True]


def test_a_worker_that_gets_ready_for_keys_runs_none_of_the_project(project):
    project.env["BARCA_POOL_SIZE"] = "2"
    project.pipeline("@asset\ndef names():\n    raise ValueError('no names')", "names.py")
    project.pipeline("""
        import yaml
        called("import")
        @asset(partitions={"k": partitions_from(asset_ref("names.py:names"))})
        def out(k): return k
    """)
    assert "no names" in project.barca("get", "out", code=1).stderr
    assert project.calls() == []


def test_a_run_ends_although_an_import_that_it_never_needed_hangs(project, tmp_path_factory):
    installed = tmp_path_factory.mktemp("installed") / "site-packages"
    installed.mkdir()
    (installed / "plotly.py").write_text("import time\ntime.sleep(600)")
    project.env.update(BARCA_POOL_SIZE="2", PYTHONPATH=str(installed))
    project.pipeline("@asset\ndef names():\n    raise ValueError('no names')", "names.py")
    project.pipeline("""
        import plotly
        @asset(partitions={"k": partitions_from(asset_ref("names.py:names"))})
        def out(k): return k
    """)
    assert "no names" in project.barca("get", "out", code=1).stderr
