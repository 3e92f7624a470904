"""Skipping unchanged keys changes nothing but the time that a run takes.

A random story is played twice: as it is, and with every key of every run looked at. Each command
must call the same steps and give the same values, states and errors both times.
"""

import os
import random
import shutil
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta

import pytest

from barca import BarcaError, Kernel
from barca.axes import Places
from barca.engine.partitioning import summaries
from barca.runs import Request

FIRST_SEED = int(os.environ.get("FIRST_STORY", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("RANDOM_STORIES", 1)))
START = date(2024, 2, 24)
HEAD = """
import os
from datetime import date, timedelta
from hashlib import md5
from barca import last_result, periods, previous, select, window, within
from barca_checks import check

def work(name, at, *parts):
    called(f"{name} {at}")
    assert not unseen(f"broken/{name} {at}"), "broken"
    return md5(repr([name, at, parts]).encode()).hexdigest()[:8]

def read(name):
    return open(name).read() if os.path.exists(name) else ""

@sensor(freshness=Schedule("0 * * * *"))
def rate(): return unseen("rate")

@sensor
def days():
    listed = [date(2024, 2, 24) + timedelta(days=n) for n in range(int(unseen("days")))]
    return {day: unseen(f"items/{day}") for day in listed}
"""


def answer_of(command):
    try:
        return command()
    except BarcaError as error:
        return type(error).__name__


def states(kernel):
    nodes = kernel.status()["nodes"]
    return {node["name"]: (node["cache"]["state"], node.get("partitions")) for node in nodes}


class Node:
    """A partitioned asset. The settings that an edit may change are attributes."""

    def __init__(self, rng, above, shops, is_listed):
        self.name, self.shops, self.code = f"n{len(above)}", shops, 0
        self.unit = rng.choice(["day"] * 4 + ["week"]) if above and not is_listed else "day"
        self.keys_from = is_listed and (rng.choice(["days", "n0"]) if above else "days")
        self.start, self.end, self.zone = START, None, "UTC"
        self.partial = rng.random() < 0.15 or self.unit == "week"
        self.option = rng.choice(
            [""] * 4 + ["freshness=Manual", "cutoff=True", "max_age='1h', lookback=2"]
        )
        self.is_checked = rng.random() < 0.2
        self.inputs = [self.mapping(rng, rng.choice(above)) for _ in above[: rng.randint(1, 2)]]
        self.inputs += [each for each in ("previous()", "rate") if rng.random() < 0.2]
        self.inputs += ["last_result()"] * (rng.random() < 0.1)
        outside = ["read('all.txt')", f"read(f'files/{self.name} {{at}}')", "unseen('moment')"]
        self.outside = [each for each in outside if rng.random() < (0.2 if above else 0.7)]

    def mapping(self, rng, upstream):
        name, first = upstream.name, rng.randint(-3, 1)
        if upstream.unit != self.unit:
            return f"within({name})" if self.unit == "week" else name
        window = f"window({name}, {first}, {first + rng.randint(0, 3)})"
        return rng.choice([window, window, name, f"select({name}, lambda at: [at])"])

    def source(self):
        end = self.end and str(self.end)
        space = f"periods({self.unit!r}, '{self.start}', {end!r}, {self.zone!r}, {self.partial})"
        space = f"partitions_from({self.keys_from})" if self.keys_from else space
        shops = f", 'shop': partitions({self.shops})" if self.shops else ""
        names = [f"x{n}" for n in range(len(self.inputs))]
        wiring = ", ".join(f"'x{n}': {given}" for n, given in enumerate(self.inputs))
        parts = ", ".join([str(self.code), "shop", *names, *self.outside])
        source = f"""
@asset(partitions={{{self.unit!r}: {space}{shops}}}, inputs={{{wiring}}}, params=["p"], {self.option})
def {self.name}({", ".join([self.unit, *names])}, shop=None, p=0):
    at = {self.unit}
    return work({self.name!r}, at, p, {parts})
"""
        return source + self.is_checked * f"""
@check({self.name})
def {self.name}_ok(value, {self.unit}): return not read(f"bad/{self.name} {{{self.unit}}}")
"""  # fmt: skip


class Story:
    def __init__(self, project, seed):
        self.project, self.rng = project, random.Random(seed)
        self.now = datetime(2024, 3, 1, 12, tzinfo=UTC)
        self.nodes, shops = [], self.rng.choice([None, None, ["a", "b"]])
        for _ in range(self.rng.randint(3, 5)):
            self.nodes.append(Node(self.rng, self.nodes, shops, is_listed=seed % 3 == 1))
        self.pinned = self.rng.choice([node.name for node in self.nodes if node.unit == "day"])
        self.told = []
        self.write_pipeline(), self.pass_time(0)

    def pass_time(self, hours):
        self.now += timedelta(hours=hours)
        self.project.write("days", str((self.now.date() - START).days))

    def write_pipeline(self):
        last = self.nodes[-1].name
        total = f"\n@asset(inputs={{'all': collect({last})}})\ndef total(all): return work('total', 0, all)\n"
        self.project.pipeline(HEAD + "".join(node.source() for node in self.nodes) + total)

    def key_of(self, node):
        day = START + timedelta(days=self.rng.randrange((self.now.date() - START).days))
        return day - timedelta(days=day.weekday() * (node.unit == "week"))

    def change_the_world(self):
        rng, write = self.rng, self.project.write
        node, text = rng.choice(self.nodes), rng.choice("123")
        kind = rng.choice(
            ["clock", "clock", "file", "file", "broken", "bad", "mend", "edit", "one"]
        )
        write("moment", str(len(self.told)))
        if kind == "clock":
            self.pass_time(rng.choice([2, 13, 24, 48]))
        elif kind == "file":
            write(f"files/{node.name} {self.key_of(node)}", text)
            write(f"items/{self.key_of(node)}", text)
        elif kind in ("broken", "bad"):
            write(f"{kind}/{node.name} {self.key_of(node)}", "yes")
        elif kind == "mend":
            for folder in ("broken", "bad"):
                shutil.rmtree(self.project.root / folder, ignore_errors=True)
        elif kind == "one":
            write(rng.choice(["rate", "all.txt"]), text)
        else:
            self.edit(node)
        self.told.append(kind)

    def edit(self, node):
        rng = self.rng
        setting, value = rng.choice([
            ("code", rng.randrange(2)),
            ("start", rng.choice([START, START - timedelta(days=2)])),
            ("end", rng.choice([None, self.now.date() - timedelta(days=3)])),
            ("zone", rng.choice(["UTC", "Pacific/Auckland"])),
            ("partial", rng.random() < 0.5),
            ("option", rng.choice(["", "freshness=Manual", "cutoff=True", "max_age='1h', lookback=4"])),
        ])  # fmt: skip
        for each in [node] if setting in ("code", "option") or rng.random() < 0.2 else self.nodes:
            setattr(each, setting, value)
        self.write_pipeline()

    def command(self, kernel):
        """Something that a person or a server might do."""
        rng = self.rng
        node = rng.choice(self.nodes)
        name, target = node.name, rng.choice([node.name, self.nodes[-1].name, "total"])
        some = f"{node.unit}={self.key_of(node)}{rng.choice(['', '', '..'])}"
        cascade, every_key = rng.random() < 0.5, rng.random() < 0.5

        def get(*targets, **options):
            return kernel.execute(
                Request("get", targets, every_key=every_key, verify=every_key, **options)
            )

        def recall():
            return kernel.get(target, at=get(target).run_id)

        commands = {
            "recall": recall,
            "get all": lambda: get(skip_blocked=True),
            "get": lambda: get(target),
            "get again": lambda: get(target),
            "values": lambda: kernel.get(target),
            "get some": lambda: get(name, partition=some),
            "refresh": lambda: get(name, refresh=[name], cascade=cascade),
            "refresh some": lambda: get(name, refresh=[name], partition=some),
            "unpin Manual": lambda: get(*[each.name for each in self.nodes], unpin=True),
            "failed": lambda: get(failed=True),
            "tick": lambda: kernel.tick("rate"),
            "trial": lambda: get(target, params={f"{name}.p": 1}),
            "defer": lambda: get(target, defer="other" if kernel.config.env != "other" else "default"),
            "pin": lambda: bool(kernel.pin(self.pinned, partition=f"day={self.key_of(self.nodes[0])}")),
            "unpin": lambda: bool(kernel.unpin(self.pinned)),
            "forget": lambda: bool(kernel.forget(name, partition=some)),
            "accept": lambda: bool(kernel.accept(name)),
        }  # fmt: skip
        chosen = rng.choice([*commands, "get all", "get all", "unpin Manual", "values"])
        answer = answer_of(commands[chosen])
        if hasattr(answer, "nodes"):
            answer = {id: each.status for id, each in answer.nodes.items()}
        self.told.append((chosen, name, target, some, answer, self.project.calls()))

    def play(self):
        with ExitStack() as stack:
            options = {"executor": "inline", "clock": lambda: self.now.timestamp()}
            # The second stands for another process: the two have only the store in common.
            kernels = [
                stack.enter_context(Kernel(self.project.root, env=env, **options))
                for env in ("default", "default", "other")
            ]
            kernels[0].execute(Request("get", [node.name for node in self.nodes], unpin=True))
            for _ in range(25):
                self.change_the_world()
                for kernel in self.rng.choices(kernels, weights=[5, 3, 1], k=2):
                    self.command(kernel)
                self.told.append(answer_of(lambda: states(kernels[0])))
        return self.told


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_that_skips_keys_does_what_one_that_looks_at_all_does(
    new_project, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(summaries, "_BLOCK", 2)  # So that a few days fill several blocks.
    skipping = Story(new_project, seed).play()
    monkeypatch.setattr(summaries.Summaries, "vouch", lambda *_: Places())
    looking = Story(type(new_project)(tmp_path / "twin"), seed).play()
    for moment, (one, other) in enumerate(zip(skipping, looking, strict=True)):
        assert one == other, skipping[max(0, moment - 8) : moment]
