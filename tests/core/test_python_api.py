"""`barca.get`, `barca.run` and the `Kernel`."""

import asyncio
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from harness import eventually

import barca
from barca import BarcaError, Kernel

FLOW = """
    import dataclasses
    @dataclasses.dataclass
    class Total:
        n: int
    @sensor
    def feed(): return 1
    @asset(inputs={"n": feed})
    def total(n):
        print("adding")
        return Total(n + 1)
    @asset(inputs={"t": total})
    def plain(t): return t.n
    @task(inputs={"n": plain})
    def ship(n): return n / int(unseen("by", "1"))
"""


def test_targets_are_names_or_functions_and_values_are_real(project):
    project.pipeline(FLOW, "flows/shop.py")
    seen = project.python("""
        import barca
        print(barca.get("total"), barca.run("ship", "flows/shop.py"))
        from flows import shop
        print(barca.get(shop.total) == shop.Total(2), barca.get([shop.plain, "feed"]))
        print(barca.get("plain", refresh=[shop.total]), barca.history(1)[0]["steps_executed"])
    """)
    assert seen.splitlines() == ["Total(n=2) 2.0", "True {'plain': 2, 'feed': 1}", "2 3"]


def test_an_error_has_the_envelope_s_fields(project, kernel):
    project.pipeline(FLOW), project.write("by", "0")
    with pytest.raises(BarcaError) as caught:
        kernel.run("ship")
    assert (caught.value.code, caught.value.kind) == (1, "step_failed")
    assert "ZeroDivisionError" in caught.value.error
    assert "pipeline.py" in caught.value.envelope["traceback"]
    with pytest.raises(BarcaError, match="Did you mean 'refresh'"):
        kernel.get("plain", refrsh="plain")


@pytest.mark.parametrize(
    "call", ["result = barca.get(total)", "def main(): return barca.get('total')\nresult = main()"]
)
def test_a_script_needs_no_main_guard(project, call):
    project.pipeline(FLOW, "script.py")
    tail = f"import barca\n{call}\nprint(result == Total(2))\n@asset\ndef later(): return 5\nprint(barca.get(later))\n"
    project.write("script.py", project.read("script.py") + tail)
    assert project.barca("script.py", program=sys.executable).stdout.split() == ["True", "5"]
    assert len(project.json("history")["runs"]) == 2
    assert project.json("get", "plain")["steps_executed"] == 2  # The sensor and `plain`.


def test_it_works_inside_a_running_event_loop(project):
    project.pipeline(
        "import asyncio\n@asset\nasync def out():\n    await asyncio.sleep(0)\n    return 3"
    )

    async def main(**options):
        with Kernel(project.root, **options) as kernel:
            return kernel.get("out")

    assert asyncio.run(main()) == asyncio.run(main(store="memory")) == 3


def test_nodes_in_cells_run_in_process_and_follow_their_cells(project):
    project.pipeline("@asset\ndef base(): return 10")
    seen = project.python("""
        import barca, os, pipeline
        calls = []
        def cell(text): exec(text, globals())
        cell("RATE = 2\\ndef scale(n): return n * RATE")
        cell("@barca.asset(inputs={'n': pipeline.base})\\ndef scaled(n): return scale(n)")
        cell("@barca.asset(inputs={'n': scaled})\\ndef out(n): return [n, os.getpid()]")
        print(barca.get(out) == [20, os.getpid()], barca.get("out")[0], barca.history(1)[0]["steps_executed"])
        cell("RATE = 3")
        print(barca.get(out)[0])
        cell("@barca.asset(inputs={'n': pipeline.base})\\ndef scaled(n): return -n")
        print(barca.get(out)[0])
    """)
    assert seen.split() == ["True", "20", "0", "30", "-10"]


def test_nodes_defined_in_a_test_run_in_process(tmp_path):
    @barca.asset
    def one():
        return 1

    @barca.asset(inputs={"n": one}, partitions={"k": barca.partitions([1, 2])})
    def plus(k, n):
        return k + n

    with Kernel(tmp_path, store="memory") as kernel:
        assert kernel.get(plus) == {"k=1": 2, "k=2": 3}


def test_overrides_touch_nothing_on_disk(new_project):
    new_project.pipeline(
        FLOW.replace('@asset(inputs={"t"', '@sink("out.json")\n    @asset(inputs={"t"')
    )
    before = sorted(new_project.root.rglob("*"))
    with Kernel(new_project.root, overrides={"feed": 41}) as kernel:
        assert kernel.run("ship") == 42
        assert kernel.history()[0]["steps_executed"] == 3
    assert sorted(new_project.root.rglob("*")) == before
    with pytest.raises(BarcaError, match="Did you mean 'feed'"):
        Kernel(new_project.root, overrides={"fed": 1}).get("plain")


def test_events_tell_the_story_of_a_run(project, kernel):
    project.pipeline(FLOW)
    events = []
    unsubscribe = kernel.subscribe(events.append)
    kernel.get("plain"), unsubscribe(), kernel.get("plain")
    step = ["step_started", "step_finished"]
    assert [e.type for e in events] == [
        "run_started",
        *step,
        step[0],
        "log",
        step[1],
        *step,
        "run_finished",
    ]
    assert events[4].data["line"] == "adding"


def test_a_kernel_keeps_workers_warm_until_something_changes(project, monkeypatch):
    project.write("n", "1")
    project.pipeline("import os\nN = open('n').read()\n@task\ndef who(): return [os.getpid(), N]")
    with Kernel(project.root) as kernel:
        seen = [kernel.run("who"), kernel.run("who")]
        for change in (
            lambda: project.write("n", "2"),
            lambda: project.edit("N]", "N + '!']"),
            lambda: monkeypatch.setenv("ANYTHING", "1"),
        ):
            change()
            seen.append(kernel.run("who"))
    assert seen[0] == seen[1]
    assert len({pid for pid, _ in seen}) == 4
    assert [text for _, text in seen[2:]] == ["2", "2!", "2!"]


def test_a_kernel_notices_that_its_store_was_deleted(project, kernel):
    project.pipeline("@asset\ndef out(): called('out')"), kernel.get("out")
    shutil.rmtree(project.root / ".barca")
    kernel.get("out"), project.get("out")
    assert project.calls() == ["out", "out"]


def test_an_asset_that_calls_barca_itself_is_never_served_stale(project):
    project.pipeline("""
        import barca
        @asset
        def inner(): return open("n").read()
        @asset
        def outer(): return barca.get("inner")
    """)
    for text in "12":
        project.write("n", text)
        assert project.get("outer") == text


@pytest.mark.parametrize(
    "tail",
    [
        "print(barca.get(out))\nN = 2\nprint(barca.get(out))",
        "for N in 1, 2:\n    print(barca.get('out'))",
        "if __name__ == '__main__':\n    print(barca.get(out))\n    N = 2\n    print(barca.get(out))",
        "print(barca.get(out))\nopen('n', 'w').write('1')\nprint(barca.get(out))",
    ],
)
def test_a_script_gets_what_calling_its_function_would_give(project, tail):
    project.write("n", "0")
    head = "import barca\nN = 1\n@asset\ndef out(): return N + int(open('n').read())\n"
    project.pipeline(f"{head}{tail}\ncalled('end')", "script.py")
    assert project.barca("script.py", program=sys.executable).stdout.split() == ["1", "2"]
    assert project.calls() == ["end"]


def test_a_deleted_file_leaves_no_nodes_behind_for_another_project(project):
    printed = project.python("""
        import barca, pathlib
        for number in 1, 2:
            (root := pathlib.Path(f"project{number}").absolute()).mkdir()
            (root / "other.py").write_text(f"import barca\\n@barca.asset\\ndef other(): return {number}")
            with barca.Kernel(root, store="memory") as kernel:
                print(kernel.get("other"))
            (root / "other.py").unlink()
    """)
    assert printed.split() == ["1", "2"]


def test_another_thread_may_ask_while_the_project_is_imported_in_process(project):
    project.pipeline("""
        called("importing"), wait_for("asked")
        @asset
        def one(): return 1
    """)
    with barca.Kernel(project.root, executor="inline") as kernel, ThreadPoolExecutor() as threads:
        first = threads.submit(kernel.get, "one")
        eventually(project.calls)
        second = threads.submit(kernel.get, "one")
        wait([second], timeout=0.2)  # It would be refused at once.
        project.write("asked", "")
        assert (first.result(), second.result()) == (1, 1)
