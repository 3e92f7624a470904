import json
import re
import subprocess

PIPELINE = """
    import json

    @asset
    def fails():
        secret = 6 * 7
        print("before the fall")
        return json.loads("{")

    @asset
    def stops():
        amount = 1
        breakpoint()
        return amount
"""


def debug(project, typed, *words):
    process = project.start("get", *words, "--pdb", stdin=subprocess.PIPE)
    out, err = process.communicate(typed, timeout=60)
    return process.returncode, json.loads(out), err


def test_opens_in_the_users_frame_on_a_terminal(project, terminal):
    project.pipeline(PIPELINE)
    screen = terminal("get", "fails,stops", "--pdb")
    screen.expect("(Pdb)")
    assert "before the fall" in screen.text
    assert "pipeline.py(11)fails()" in screen.text
    screen.type("p f'it is {secret}'")
    screen.expect("it is 42")
    screen.type("quit")
    text = screen.finish(code=1)
    assert "error: step 'pipeline.py:fails' failed: JSONDecodeError" in text
    assert "stops()" not in text
    assert [line["line"] for line in project.json("logs")] == ["before the fall"]


def test_a_result_that_was_stopped_at_a_breakpoint_is_not_served_again(project):
    project.pipeline(PIPELINE)
    code, document, shown = debug(project, "where\n!amount = 99\n" + "next\n" * 5, "stops")
    assert (code, document["final_output"]) == (0, 99)
    assert set(re.findall(r"(\w+\.py)\(\d+\)", shown)) == {"pipeline.py"}
    assert "debugger" in project.status()["stops"]["detail"]
    assert "--pdb" in project.error("get", "stops", code=1)


def test_continue_goes_on_to_the_next_step_and_stdout_stays_json(project):
    project.pipeline(PIPELINE.replace("amount = 1", "amount = __import__('os').system('echo hi')"))
    code, document, _ = debug(project, "continue\ncontinue\n", "fails,stops")
    assert code == 1
    assert document["targets"]["stops"] == {"status": "success", "final_output": 0}


def test_a_run_with_no_failure_is_cached_as_usual(project):
    project.pipeline("@asset\ndef a(): called('a')")
    assert debug(project, "")[0] == 0
    project.get()
    assert project.calls() == ["a"]
    assert "--executor" in project.error("get", "--pdb", "--executor", "process")
