"""`init`, `completion`, the help pages and the reference page."""

import json
import re
import shlex

import pytest
from harness import BARCA, REPOSITORY

from barca import Kernel
from barca_cli.main import HOOK, command_names
from barca_cli.parser import Parser


@pytest.fixture
def parsers(new_project):
    with Kernel(new_project.root) as kernel:
        plugins = kernel.plugins
    return {name: Parser(name, plugins.named(HOOK, name)) for name in command_names(plugins)}


def test_init_makes_a_project_that_runs_and_never_overwrites(new_project):
    made = new_project.json("init", "shop")
    assert made["created"] == ["barca.toml", "pipeline.py", "orders.csv"]
    assert new_project.get("revenue", cwd="shop") == {"north": 162.75, "south": 80.0}
    for name in made["created"]:
        new_project.write(f"shop/{name}", "# mine")
    assert new_project.json("init", cwd="shop")["created"] == []
    assert {new_project.read(f"shop/{name}") for name in made["created"]} == {"# mine"}


def test_init_adds_no_example_beside_a_pipeline(new_project):
    new_project.pipeline("@asset\ndef a(): ...", "old/jobs.py")
    assert new_project.json("init", "old")["created"] == ["barca.toml"]
    assert "cannot be a folder" in new_project.error("init", "old/jobs.py")


def test_bash_completes_commands_flags_and_plain_names(new_project):
    new_project.pipeline("""
        @asset
        def orders(): ...
        @asset(name="o$(touch expanded)")
        def odd(): ...
    """)
    script = """
        source <(barca completion bash)
        function=$(complete -p barca | sed 's/.*-F //; s/ .*//')
        for line in "gr" "get --wa" "get o" "run x --refresh o" "show o"; do
            COMP_WORDS=(barca $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            $function; echo "${COMPREPLY[*]}"
        done
    """
    new_project.env["PATH"] = f"{BARCA.parent}:{new_project.env['PATH']}"
    offered = new_project.barca("-c", script, program="bash").stdout.splitlines()
    assert offered == ["graph", "--watch", "orders", "orders", "orders"]
    assert not (new_project.root / "expanded").exists()


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script(new_project, shell):
    script = new_project.barca("completion", shell).stdout
    assert "barca completion nodes" in script
    assert "no-cascade" in script


def test_every_example_in_the_help_parses(parsers):
    examples = [
        (parser, shlex.split(re.split(r" [>|] ", line)[0]))
        for name, parser in parsers.items()
        for line in re.findall(rf"^  barca {name}\b(.*)", parser.format_help(), re.MULTILINE)
    ]
    assert len(examples) > 20
    for parser, words in examples:
        parser.read(words)


def test_help(new_project, parsers):
    overview = new_project.barca("--help").stdout
    assert all(f"\n  {name} " in overview for name in parsers)
    usage = new_project.barca("help", "stats").stdout.splitlines()[0]
    assert usage == "usage: barca stats NODE [PATH ...] [options]"


def test_the_reference_names_every_command_and_flag(parsers):
    page = (REPOSITORY / "docs/cli.md").read_text()
    common, *sections = re.split(r"^### ", page, flags=re.MULTILINE)
    for name, parser in parsers.items():
        found = [section for section in sections if f"`{name}`" in section.splitlines()[0]]
        assert found, f"docs/cli.md has no section for {name}"
        flags = set(re.findall(r"^  (?:-\w.*?, )?(--[\w-]+)", parser.format_help(), re.MULTILINE))
        assert flags - set(re.findall(r"--[\w-]+", common + found[0])) == set(), name


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("statsu", "Did you mean"),
        ("--env x get", "barca COMMAND --env"),
        ("state backups", "barca backup"),
        ("get --refersh a", "Did you mean '--refresh'"),
        ("get --server", "BARCA_SERVER"),
        ("get --no-cascade", "needs --refresh"),
        ("get --refresh a --refresh-all", "one of the two"),
        ("get --refresh a b c", "commas"),
        ("get --env=", "--env is empty"),
        ("list --fields id --pretty", "--pretty"),
        ("list --fields idd", "Did you mean 'id'"),
        ("history --since yesterday", "not a duration"),
    ],
)
def test_a_wrong_command_names_its_remedy_and_writes_nothing(new_project, line, said):
    new_project.pipeline("@asset\ndef a(): ...")
    done = new_project.barca(*line.split(), code=2)
    envelope = json.loads(done.stderr)
    assert said in envelope["error"] + envelope["remediation"]
    assert not done.stdout
    assert not (new_project.root / ".barca").exists()
