"""A library finds the set-up that it would find in plain Python, whatever was imported ahead."""

import pytest

SET = "os.environ['POLARS_MAX_THREADS'] = '37'"
THREADS = "@asset\ndef out(): return polars.thread_pool_size()"
CANVAS = "type(pandas.Series([1]).plot().figure.canvas).__name__"


def test_moving_an_import_past_its_set_up_makes_only_its_users_stale(project, kernel):
    project.pipeline(
        f"import os\nimport polars\n{SET}\n{THREADS}\n@asset\ndef other(): called('other')"
    )
    usual, _ = kernel.get("out"), kernel.get("other")
    project.edit(f"import polars\n{SET}", f"{SET}\nimport polars")
    assert "the import of polars in pipeline.py has moved" in str(kernel.status("out"))
    assert (kernel.get("out"), kernel.get("other")) == (37, None)
    project.edit(f"{SET}\nimport polars", f"import polars\n{SET}")
    assert kernel.get("out") == usual != 37
    assert project.calls() == ["other"]


def test_an_edit_to_the_set_up_can_be_accepted(project, kernel):
    project.pipeline("print(1)\nimport yaml\n@asset\ndef out(): called(yaml.__name__)")
    kernel.get("out")
    project.edit("print(1)", "print(1)\nprint(2)")
    kernel.accept("out"), kernel.get("out")
    assert project.calls() == ["yaml"]


@pytest.mark.parametrize(
    ("top", "step"),
    [("import polars", "pass"), ("", "import polars"), ("import polars\nimport settings", "pass")],
)
def test_another_file_s_import_does_not_come_before_this_file_s_set_up(project, top, step):
    project.write("settings.py", f"import os\n{SET}")
    project.pipeline(f"{top}\n@asset\ndef first(): {step}", "first.py")
    project.pipeline("""
        import settings, polars
        @asset(inputs={"x": asset_ref("first.py:first")})
        def out(x): return polars.thread_pool_size()
    """)
    assert project.get("out") == 37


@pytest.mark.parametrize(
    "top",
    [
        "import company",
        "import runpy\nsettings = runpy.run_path('settings.py')",
        "def apply(to): to.update(POLARS_MAX_THREADS='37')\nnothing = apply(os.environ)",
    ],
)
def test_a_variable_comes_first_although_the_source_does_not_show_it(project, tmp_path, top):
    (site := tmp_path / "site-packages").mkdir()
    (site / "company.py").write_text(f"import os\n{SET}")
    project.env["PYTHONPATH"] = str(site)
    project.write("settings.py", f"import os\n{SET}")
    project.pipeline(f"import os\n{top}\nimport polars\n{THREADS}")
    assert project.get("out") == 37


def test_each_key_chooses_the_backend_that_pandas_plots_with(project):
    project.pipeline(f"""
        import os, pandas
        @asset(partitions={{"k": partitions(range(3))}})
        def out(k):
            os.environ["MPLBACKEND"] = "svg"
            return {CANVAS}
    """)
    assert set(project.get("out").values()) == {"FigureCanvasSVG"}


def test_a_file_chooses_the_backend_that_pandas_plots_with(project):
    project.pipeline("import matplotlib\n@asset\ndef first(): pass", "first.py")
    project.pipeline(f"""
        import os, pandas
        os.environ["MPLBACKEND"] = "svg"
        @asset(inputs={{"x": asset_ref("first.py:first")}})
        def out(x): return {CANVAS}
    """)
    assert project.get("out") == "FigureCanvasSVG"


def test_a_backend_is_not_loaded_until_something_is_drawn(project):
    project.pipeline("""
        import matplotlib
        matplotlib.use("module://not_installed")
        import matplotlib.pyplot
        @asset
        def out(): return 1
    """)
    assert project.get("out") == 1


@pytest.mark.parametrize("action", ["ignore", "error"])
def test_a_library_s_warning_filters_come_in_front_of_earlier_ones(project, action):
    project.pipeline(f"""
        import warnings
        warnings.simplefilter("{action}", UserWarning)  # Do not ignore this.
        import scipy.special
        @asset
        def out():
            kinds = [kind.__name__ for _, _, kind, *_ in warnings.filters]
            return kinds.index("SpecialFunctionWarning") < kinds.index("UserWarning")
    """)
    assert project.get("out") is True


@pytest.mark.parametrize(
    ("variable", "value", "file", "style"),
    [
        ("MATPLOTLIBRC", "conf/plots.rc", "conf/plots.rc", "{}"),
        ("MPLCONFIGDIR", "conf", "conf/stylelib/house.mplstyle", "'house'"),
    ],
)
def test_plots_follow_the_settings_that_a_variable_leads_to(
    project, kernel, monkeypatch, variable, value, file, style
):
    monkeypatch.setenv(variable, value)
    project.pipeline(f"""
        import matplotlib.style
        matplotlib.style.use({style})
        @asset
        def size(): return matplotlib.rcParams["font.size"]
    """)
    for size in 7, 22:
        project.write(file, f"font.size: {size}")
        assert kernel.get("size") == size


def test_files_that_share_their_set_up_share_a_process(project):
    project.write("settings.py", f"import os\nfrom witness import called\ncalled('import')\n{SET}")
    for file, library, numbers in ("even.py", "yaml", (0, 2)), ("odd.py", "orjson", (1, 3)):
        steps = [
            f"@asset(inputs={{'x': 'n{n - 1}'}})\ndef n{n}(x=0): return x + 1\n" for n in numbers
        ]
        source = f"import {library}\nimport settings\nimport dateutil\n" + "".join(steps)
        project.pipeline(source.replace("inputs={'x': 'n-1'}", ""), file)
    assert (project.get("n3"), project.calls()) == (4, ["import"])
