"""What the everyday commands print, for programs and for people."""

import json
import os
import re
import signal
import sys

import pytest
from harness import BARCA, eventually

PIPELINE = """
    @asset
    def first():
        print("hello")
        return {"n": 1}
    @asset(inputs={"first": first})
    def broken(first):
        raise ValueError("no good")
    @asset(inputs={"_broken": broken})
    def after(_broken): ...
    @task
    def slow():
        print("begun")
        called("slow")
        wait_for("go")
        print("ended")
"""


def test_a_warm_get_imports_nothing_heavy(project):
    project.pipeline("@asset\ndef a(): return 1")
    project.get()
    done = project.barca("-X", "importtime", BARCA, "get", program=sys.executable)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "barca_cli.running" in imported
    packages = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names
    theirs = {name for name in packages if re.fullmatch(r"(?!barca|_)\w+", name)}
    pythons_own = {"sitecustomize", "usercustomize", "apport_python_hook", "org"}
    assert theirs - pythons_own == {"pluggy", "xxhash"}
    slow = "asyncio difflib logging multiprocessing pdb shutil subprocess importlib.metadata"
    assert imported.isdisjoint(slow.split())


def test_a_terminal_gets_colour_and_the_users_traceback(project, terminal):
    project.pipeline(PIPELINE)
    screen = terminal("get", "first,after")
    text = screen.finish(code=1)
    assert "[first] hello\n✓ first" in text
    assert 'first = {"n": 1}' in text
    assert re.findall(r'File "(.*)", line (\d+)', text) == [("pipeline.py", "11")]
    assert "\x1b[31m" in screen.raw

    project.env["NO_COLOR"] = "1"
    screen = terminal("status", "--problems")
    assert re.search(r"pipeline.py:broken +failed .* ValueError: no good", screen.finish())
    assert "\x1b" not in screen.raw


def test_progress_fits_the_terminal_and_ctrl_c_clears_it(project, terminal):
    project.pipeline(PIPELINE.replace("@task", '@task(name="長い名前" * 9)'))
    screen = terminal("run", "slow", columns=40)
    screen.expect("0/1")
    line = re.search(r"╌+ 0/1[^\r]*", screen.raw)[0]
    assert 37 <= len(line) + sum(char > "\u3000" for char in line) < 40
    screen.process.send_signal(signal.SIGINT)
    text = screen.finish(code=130)
    assert "╌" not in text
    assert "Traceback" not in text
    assert project.json("history")["runs"][0]["status"] == "cancelled"


def test_escapes_show_as_text_everywhere(project, terminal):
    project.pipeline("""
        ODD = "\\x1b]0;x\\x07\\x9b\\u202e"
        @asset(description=ODD, partitions={"k": partitions(["a", ODD])})
        def odd(k):  # \x1b]0;x\x07
            print(ODD)
            if k == "a": raise ValueError(ODD)
            return ODD
    """)
    commands = {"get": 1, "get nope\x07": 2}
    commands |= dict.fromkeys(("status", "show odd", "stats odd", "logs"), 0)
    for line, code in commands.items():
        text = terminal(*line.split()).finish(code)
        assert "\\x07" in text, line
        assert not re.search("[\x1b\x07\x9b\u202e]", text), line


def test_an_ascii_locale_gets_ascii(project):
    project.pipeline(
        "@asset\ndef café(): return 'ü'\n@asset(inputs={'a': café})\ndef b(a): return a"
    )
    project.env["PYTHONIOENCODING"] = "ascii"
    assert project.barca("graph", "--pretty").stdout == "*  caf\\xe9\no  b  < caf\\xe9\n"
    assert project.get("b") == "ü"


def test_an_accented_environment_needs_an_encoding_that_has_its_letters(project):
    project.pipeline("@sink('{env}.json')\n@asset\ndef a(): called('a'); return 1")
    project.write("barca.toml", 'default_env = "café"')
    project.env.update(LC_ALL="C", PYTHONUTF8="0")
    for words in (), ("--env", "thé"):
        assert "PYTHONUTF8=1" in project.error("get", *words)
    del project.env["PYTHONUTF8"]  # Python then takes the C locale to mean UTF-8.
    assert (project.get("a"), project.get("a", "--env", "café"), project.calls()) == (1, 1, ["a"])
    assert project.read("café.json").strip() == "1"


@pytest.mark.parametrize(("target", "code"), [("first", 0), ("after", 1)])
def test_a_reader_that_leaves_changes_neither_the_run_nor_the_exit_code(project, target, code):
    project.pipeline(PIPELINE)
    reading, writing = os.pipe()
    os.close(reading)
    assert project.start("get", target, stdout=writing, stderr=writing).wait(60) == code
    os.close(writing)
    assert project.status()["first"]["state"] == "cached"


def test_closed_streams_are_no_error(project):
    project.pipeline(PIPELINE)
    project.barca("-c", '"$0" get first <&- >&- 2>&-', BARCA, program="sh")
    assert project.status()["first"]["state"] == "cached"


def test_json_is_strict_and_a_path_is_a_file(project):
    project.pipeline("@asset\ndef a(): return [float('nan'), '\\udc80']")
    for words in (["get"], ["get", "-o", "value"]):
        json.loads(project.barca(*words).stdout, parse_constant=pytest.fail)
    assert (project.root / project.barca("get", "-o", "path").stdout.strip()).is_file()


def test_agent_lines(project):
    project.pipeline(PIPELINE)

    def lines(target, code):
        shown = project.barca("get", target, "--agent", code=code).stderr
        return re.findall(r"^\[barca\] (.*)", re.sub(r"\d+\.\ds", "Ns", shown), re.MULTILINE)

    assert lines("first", 0) == [
        "step:pipeline.py:first completed Ns (1/1)",
        "1/1 steps | done in Ns",
    ]
    assert lines("after", 1) == [
        "step:pipeline.py:broken failed: ValueError: no good",
        "step:pipeline.py:first cached",
        "0/3 steps | failed in Ns",
        "run failed: step 'pipeline.py:broken' failed: ValueError: no good; "
        "1 downstream steps skipped (exit 1)",
    ]


def test_lists_can_be_limited_and_filtered(project):
    project.pipeline("\n".join(f"@asset\ndef a{n}(): ..." for n in range(120)))
    short = project.json("list", "-l", "1", "--fields", "id")
    assert (short["nodes"], short["total"]) == ([{"id": "pipeline.py:a0"}], 120)
    assert short["truncated"]
    assert "--all" in short["hint"]
    assert project.barca("list", "--pretty").stdout.count("asset") == 100
    assert project.barca("list", "--pretty", "--all").stdout.count("asset") == 120
    project.get("a7")
    cached = project.json("status", "--state", "cached")
    assert [node["name"] for node in cached["nodes"]] == ["a7"]
    assert (cached["filter"], cached["summary"]["never_run"]) == ({"states": ["cached"]}, 119)
    assert "120 steps" in project.barca("plan", "--pretty").stdout


def test_history_stats_and_logs(project):
    project.pipeline(PIPELINE)
    good = project.json("get", "first")["run_id"]
    bad = project.json("get", "after", code=1)["run_id"]

    def runs(*words):
        return [run["run_id"] for run in project.json("history", *words)["runs"]]

    assert runs("--since", "1h", "--triggered-by", "manual") == [bad, good]
    assert runs("--status", "failed") == [bad]
    assert runs("--target", "first") == [good]
    assert 'raise ValueError("no good")' in project.barca("history", bad, "--pretty").stdout
    assert project.json("stats", "broken")["failures"] == 1
    assert project.json("logs", good, "--stream", "stderr") == []
    assert "Did you mean 'first'" in project.error("logs", good, "--step", "frist")
    text = project.barca("logs", good, "--step", "first", "--timestamps", "--pretty").stdout
    assert re.fullmatch(r"20\S+Z \[pipeline.py:first\] hello\n", text)
    project.edit("def first", "def renamed")
    project.edit('"first": first', '"first": renamed')
    assert [node["id"] for node in project.json("list", "--inactive")["nodes"]] == [
        "pipeline.py:first"
    ]


def test_logs_follow_the_run_that_is_going(project):
    project.pipeline(PIPELINE)
    project.start("run", "slow")
    eventually(lambda: project.all_calls() and project.json("history")["runs"])
    project.get("first")
    follower = project.start("logs", "-f")
    assert json.loads(follower.stdout.readline())["line"] == "begun"
    project.write("go", "")
    assert json.loads(follower.stdout.read())["line"] == "ended"
    assert follower.wait(30) == 0


def test_plugins_lists_what_each_provides(new_project):
    assert re.search(r"cli .*commands \(get, run", new_project.barca("plugins", "--pretty").stdout)


def test_a_step_s_colours_are_kept_on_a_terminal_and_dropped_elsewhere(project, terminal):
    project.pipeline("@task\ndef loud(): print('\\x1b[2K\\x1b[1;32mgreen\\x1b[2J')")
    for words in ("run", "loud"), ("logs",):
        screen = terminal(*words)
        screen.finish()
        assert " \x1b[1;32mgreen\\x1b[2J\x1b[0m\n" in screen.raw
    assert project.barca("run", "loud").stderr == "[loud] green\\x1b[2J\n"


def test_keys_that_fail_alike_are_one_error(project, terminal):
    project.env["BARCA_POOL_SIZE"] = "1"
    project.pipeline("""
        @asset(partitions={"k": partitions(range(11))})
        def part(k):
            assert k < 9, "too far"
            return {}[k]
    """)
    text = terminal("get").finish(code=1)
    assert (text.count("✗"), text.count("Traceback"), text.count("failed:")) == (2, 1, 3)
    assert "KeyError: 0 (and so did 8 more keys: k=1; k=2; k=3; k=4; k=5; k=6; k=7; k=8)" in text
    assert "too far (and so did 1 more key: k=10)" in text and "11 failed" in text


def test_a_terminal_gets_a_table_s_first_rows_and_a_small_value(project, terminal):
    project.pipeline("""
        import pathlib, pyarrow
        @asset
        def wide(): return pyarrow.table({f"column_{n}": ["a  \\x1b", None] * 50 for n in range(9)})
        @asset
        def path(): return pathlib.PurePath("out/model.bin")
    """)
    lines = terminal("get", "wide,path", columns=40).finish().split("\n")
    start = lines.index("column_0  column_1  column_2  column_3")
    assert lines[start - 1].startswith("wide = .barca/")
    assert [line[:10] for line in lines[start + 1 : start + 3]] == ["a  \\x1b   ", "null      "]
    assert lines[start + 11 : start + 13] == [
        "first 10 of 100 rows, first 4 of 9 columns",
        "path = out/model.bin",
    ]


def test_in_python_a_failed_step_s_error_has_the_user_s_line(project):
    project.pipeline(PIPELINE)
    done = project.barca("-c", "import barca; barca.get('broken')", program=sys.executable, code=1)
    assert re.search(r'pipeline.py", line 11, in broken\n +raise ValueError', done.stderr)
