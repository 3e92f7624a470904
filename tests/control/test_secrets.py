"""`barca.secret` and `barca.context`."""

import json
from base64 import b64encode
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from barca import BarcaError, Kernel, context
from barca_builtin.control.mask import Mask

VALUE = "s3cr3t/ké y+0123456789"
LEAKY = """
    import os, subprocess, sys, urllib.parse
    from functools import partial
    import barca
    AT_IMPORT = barca.secret("API_" + "KEY")
    print("importing with", AT_IMPORT)
    def fetch(token, padding):
        print("branch", token)
    @asset
    def quiet():
        called("quiet")
        token = barca.secret("API_" + "KEY")
        barca.context().note(url=f"https://example.invalid/?key={urllib.parse.quote(token)}")
        for letter in token:
            print(letter, end="", flush=True)
        subprocess.run(["echo", token], stdout=sys.__stderr__)
        return len(parallel_map(partial(fetch, token), ["." * 2_000_000]))
    @asset(inputs={"_quiet": quiet}, retries=2)
    def loud(_quiet): raise ConnectionError({"Authorization": AT_IMPORT})
"""


def betrayed(data):
    forms = VALUE[-10:], quote(VALUE), b64encode(VALUE.encode()).decode()
    return any(form.encode() in data for form in forms)


def leaks(project):
    stored = [path for path in project.root.glob(".barca/**/*") if path.is_file()]
    return [path for path in stored if betrayed(path.read_bytes())]


def test_a_secret_is_nowhere_and_a_new_one_reruns_nothing(project):
    project.pipeline(LEAKY)
    project.env["API_KEY"] = VALUE
    done = project.barca("get", "loud", "--agent", code=1)
    assert "Authorization': '***'" in done.stderr and "branch ***" in done.stderr
    assert not betrayed((done.stdout + done.stderr).encode())
    assert leaks(project) == []
    project.env["API_KEY"] = "another-value"
    assert (project.get("quiet"), project.calls()) == (1, ["quiet"])


def test_a_library_may_read_the_secret_for_itself(project, kernel, monkeypatch):
    project.pipeline("""
        import os, barca
        @asset
        def declared(): called("declared"); barca.secret("API_KEY"); return bool(os.environ["API_KEY"])
        @asset
        def plain(): called("plain"); return len(os.environ["API_KEY"])
    """)
    with pytest.raises(BarcaError, match="the secret API_KEY is not set"):
        kernel.get("declared")
    monkeypatch.setenv("API_KEY", VALUE)
    kernel.get(["declared", "plain"]), project.calls()
    monkeypatch.setenv("API_KEY", "another")
    assert kernel.get(["declared", "plain"]) == {"declared": True, "plain": 7}
    assert project.calls() == ["plain"]


def test_a_program_depends_on_all_of_an_env_file_but_its_secrets(project, kernel):
    project.pipeline("""
        import subprocess, barca, dotenv
        dotenv.load_dotenv()
        TOKEN = barca.secret("API_KEY")
        @asset
        def fetched():
            called(barca.secret("PASSWORD"))
            subprocess.run(f"true {TOKEN} x?k={TOKEN}", shell=True)
    """)
    for password, region in ("first", "north"), ("second", "north"), ("third", "south"):
        project.write(".env", f"API_KEY=key-{password}\nPASSWORD={password}\nREGION={region}")
        kernel.get("fetched")
    assert project.all_calls() == ["first", "third"]


def test_a_file_that_is_named_for_a_secret_is_not_on_record(project, kernel, monkeypatch):
    project.pipeline("""
        import barca
        @asset
        def cached(): return open(barca.secret("API_KEY") + ".txt").read()
        @asset
        def saved(): open(barca.secret("API_KEY") + ".out", "w").close()
    """)
    monkeypatch.setenv("API_KEY", VALUE[-10:])
    for text in "one", "two":
        project.write(f"{VALUE[-10:]}.txt", text)
        assert kernel.get(["cached", "saved"])["cached"] == text
        (project.root / f"{VALUE[-10:]}.out").unlink()
    assert leaks(project) == []


def test_no_copy_is_kept_of_an_output_that_holds_a_secret(project, kernel, monkeypatch):
    project.pipeline("""
        import barca
        @asset
        def profile():
            with open("profile.yml", "w") as file:
                file.write("password: " + barca.secret("API_KEY"))
    """)
    monkeypatch.setenv("API_KEY", VALUE)
    kernel.get("profile")
    assert leaks(project) == []
    (project.root / "profile.yml").unlink()
    kernel.get("profile")
    assert project.read("profile.yml") == f"password: {VALUE}"


@given(st.lists(st.sampled_from(["abab", "ab", "a", "b", "c", "\n"])), st.integers(1, 7))
def test_a_stream_is_masked_alike_wherever_it_is_cut(pieces, size):
    mask, data = Mask(["ababc", "abab"]), "".join(pieces).encode()
    parts = [mask.feed(0, data[start : start + size]) for start in range(0, len(data), size)]
    shown = b"".join(parts) + mask.rest(0)
    assert b"abab" not in shown and shown == mask.feed(1, data) + mask.rest(1)


def test_what_a_step_knows_and_tells(project, kernel, last_run):
    project.pipeline("""
        import os, barca
        @asset(partitions={"n": partitions([7])})
        def step(n):
            here = barca.context()
            here.progress(3, 3), here.note(rows=12, odd=float("nan"), large="." * 10**5)
            return [here.env, os.environ["BARCA_ENV"], here.run_id, here.node, here.key, here.attempt]
    """)
    events = []
    kernel.subscribe(lambda event: events.append(event.as_json()))
    [value] = kernel.get("step").values()
    assert value == ["default", "default", last_run(), "pipeline.py:step", 7, 1]
    [told] = [event for event in events if event["type"] == "step_progress"]
    assert (told["key"], told["done"], told["total"]) == ("n=7", 3, 3)
    [result] = kernel.compare("step")["results"]
    assert result["notes"]["rows"] == 12 and "not kept" in result["notes"]["large"]
    json.dumps(result, allow_nan=False)
    with Kernel(project.root, executor="inline", store="memory", env="prod") as other:
        assert other.get("step")["n=7"][:2] == ["prod", "prod"]


def test_outside_a_run_the_context_does_no_harm():
    here = context()
    here.progress(1, 2), here.note(rows=1)
    assert (here.run_id, here.node, here.key, here.attempt) == (None, None, None, 1)


def test_a_secret_is_masked_before_any_step_has_asked_for_it(project, kernel, monkeypatch):
    project.write("settings.py", 'TOKEN_NAME: str = "BY_CONSTANT"')
    project.pipeline("""
        import os, barca as b, settings
        from barca import secret as hidden
        @asset
        def early(): raise ValueError([os.environ[f"BY_{n}"] for n in ("ALIAS", "CONSTANT", "KEY")])
        @asset(inputs={"_early": early})
        def late(_early): hidden("BY_ALIAS"), b.secret(settings.TOKEN_NAME), b.secret(name="BY_KEY")
    """)
    for name in "BY_ALIAS", "BY_CONSTANT", "BY_KEY":
        monkeypatch.setenv(name, f"value of {name}")
    with pytest.raises(BarcaError) as caught:
        kernel.get("late")
    assert "['***', '***', '***']" in caught.value.error


def test_a_parameter_s_default_does_not_show_a_secret(project, kernel, monkeypatch):
    project.pipeline("""
        import barca
        @asset(params=["url"])
        def fetched(url: str = "https://example.invalid/?key=" + barca.secret("API_KEY")): pass
    """)
    monkeypatch.setenv("API_KEY", VALUE)
    [parameter] = kernel.compare("fetched")["parameters"]
    assert parameter["default"] == "https://example.invalid/?key=***"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_is_masked_in_a_header_for_basic_authentication(user):
    header = b64encode(f"{user}:{VALUE}\n".encode()).decode()
    before, _, after = Mask([VALUE]).text(header).partition("***")
    assert len(before + after) <= len(b64encode(f"{user}:\n".encode())) + 4


def test_a_child_process_may_be_the_first_to_ask_for_a_secret(project):
    project.pipeline("""
        import multiprocessing, subprocess, sys, barca
        def fetch(method):
            print("child has", token := barca.secret(method.upper()), flush=True)
            raise ConnectionError(token)
        @asset(partitions={"method": partitions(["fork", "spawn"])})
        def pooled(method):
            with multiprocessing.get_context(method).Pool(1) as pool:
                pool.apply(fetch, [method])
        @asset
        def profile():
            code = "import barca; print(barca.secret('PRO' + 'GRAM'))"
            printed = subprocess.check_output([sys.executable, "-c", code], text=True)
            print("program has", printed)
            with open("profile.yml", "w") as file:
                file.write(printed)
    """)
    project.env.update({name: name + VALUE for name in ("FORK", "SPAWN", "PROGRAM")})
    done = project.barca("get", "--agent", code=1)
    assert done.stderr.count(" has ***") == 3 and "PROGRAM" + VALUE in project.read("profile.yml")
    assert not betrayed((done.stdout + done.stderr).encode())
    assert leaks(project) == []


def test_a_generated_node_may_close_over_a_secret(project, kernel, monkeypatch):
    project.pipeline("""
        import barca, os
        def make(name, url):
            @asset(name=name)
            def fetched(): called(url.partition("?")[0])
        for name in ["orders"]:
            make(name, os.environ["HOST"] + "?key=" + barca.secret("API_KEY"))
    """)
    for host, key in ("one", VALUE), ("one", "another-value"), ("two", "another-value"):
        monkeypatch.setenv("HOST", host), monkeypatch.setenv("API_KEY", key)
        kernel.get("orders")
    assert project.all_calls() == ["one", "two"]
