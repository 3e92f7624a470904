"""The `barca_kernel` fixture, in a user's own pytest run."""

import sys


def test_the_fixture_finds_the_project_and_touches_nothing(new_project, tmp_path):
    new_project.write("shop/barca.toml", "")
    new_project.write("shop/pipeline.py", """
        from barca import asset, sink
        @asset
        def orders(): raise RuntimeError("the real database")
        @sink("total.json")
        @asset(inputs={"orders": orders})
        def total(orders): return sum(orders)
    """)  # fmt: skip
    new_project.write("shop/tests/test_shop.py", """
        import sys
        def test_it_costs_nothing_until_it_is_used():
            assert not {"barca.kernel", "barca.testing.ledger"} & set(sys.modules)
        def test_kernels_are_apart(barca_kernel):
            assert barca_kernel(overrides={"orders": [1, 2]}).get("total") == 3
            assert barca_kernel().history() == []
    """)  # fmt: skip
    new_project.env.update(XDG_CACHE_HOME=str(tmp_path / "cache"), TMPDIR=str(tmp_path))
    new_project.env.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    before = set(tmp_path.rglob("*"))
    options = ["-p", "barca", "-p", "no:cacheprovider", "--rootdir", "."]
    done = new_project.barca("-B", "-m", "pytest", *options, program=sys.executable)
    assert "2 passed" in done.stdout
    assert set(tmp_path.rglob("*")) == before


def test_overrides_drive_ticks_and_checks(new_project, barca_kernel):
    new_project.pipeline("""
        from barca_checks import check
        @sensor(freshness=Schedule("* * * * *"))
        def level(): raise RuntimeError("the real gauge")
        @check(level)
        def sane(value): return value >= 0
        @task(inputs={"level": level})
        def alert(level): called(level)
    """)
    kernel = barca_kernel(new_project.root)
    for kernel.overrides["level"] in 1, 1, -1, 2:
        kernel.tick("level")
    assert new_project.calls() == ["1", "2"]
    kernel.overrides.update(level=-1, sane=True)
    kernel.tick("level").check()
    assert new_project.calls() == ["-1"]
