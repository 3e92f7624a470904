"""Random mappings, late keys and a moving clock, against a model that shares no code with Barca.

Each value is a digest of all that went into it. So the model says both what a run from nothing
gives, and which keys have to run: those whose value has never been computed.
"""

import json
import os
import random
from datetime import UTC, date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest

from barca import Kernel
from barca.runs import Request

SEEDS = range(int(os.environ.get("RANDOM_CALENDARS", 2)))
ZONE = ZoneInfo("Europe/Berlin")
# Before a leap day, the short day and a month's end, and the long day.
STARTS = [date(2024, 2, 27), date(2024, 3, 29), date(2024, 10, 25)]
UNITS = ["hour", "day", "month"]
HEAD = """
import json
from datetime import timedelta
from barca import periods, previous, select, window, within
from mixing import mix

@sensor
def rate(): return unseen("rate")
"""
MIXING = """
from hashlib import md5

def mix(name, at, shop, *parts):
    parts = [[(k.isoformat(), v) for k, v in p.items()] if type(p) is dict else p for p in parts]
    return md5(repr([name, at.isoformat(), shop, parts]).encode()).hexdigest()[:10]
"""
exec(MIXING, scope := {})
mix = scope["mix"]


def period_of(unit, moment):
    """Hours are kept in UTC here, since Python confuses the two readings of a repeated one."""
    if unit == "hour":
        return moment.astimezone(UTC).replace(minute=0)
    day = moment.astimezone(ZONE).date() if isinstance(moment, datetime) else moment
    return day if unit == "day" else day.replace(day=1)


def text(key):
    return key.astimezone(ZONE).isoformat() if isinstance(key, datetime) else key.isoformat()


class Shown:
    """A key that gives the text of the one that Barca passes."""

    def __init__(self, key):
        self.isoformat = lambda: text(key)


class World:
    def __init__(self, project, rng, start):
        self.project, self.rng, self.start = project, rng, start
        self.begin = datetime.combine(self.start, datetime.min.time(), ZONE).astimezone(UTC)
        self.now = self.begin + timedelta(hours=rng.randint(20, 40), minutes=30)
        self.shops = rng.choice([[None], [None], ["a", "b"]])
        self.late, self.rate, self.computed = {}, "1", set()
        self.nodes = [dict(unit=unit, inputs=[]) for unit in UNITS]
        for _ in range(rng.randint(3, 5)):
            unit = rng.choice(UNITS + ["day"])
            inputs = [self.mapping(unit) for _ in range(rng.randint(1, 2))]
            inputs += [("previous", len(self.nodes))] * (rng.random() < 0.3)
            inputs += [("rate", None)] * (rng.random() < 0.2)
            self.nodes.append(dict(unit=unit, inputs=inputs))
        for node in self.nodes:
            node["batch"] = rng.choice([None, None, 5, "all"])
        project.write("mixing.py", MIXING), project.write("rate", self.rate)
        project.pipeline(HEAD + "".join(map(self.source, range(len(self.nodes)))))

    def mapping(self, unit):
        """The month's source is open, and so is there for any day. Nodes below it are not."""
        while True:
            theirs = self.nodes[up := self.rng.randrange(len(self.nodes))]["unit"]
            if theirs == unit:
                first = self.rng.randint(-4, 1)
                window = ("window", up, first, first + self.rng.randint(0, 4))
                return self.rng.choice([window, window, ("same", up), ("select", up)])
            if UNITS.index(theirs) < UNITS.index(unit):
                return ("within", up)
            if up == 2:
                return ("around", up)

    def source(self, n):
        node, inputs = self.nodes[n], []
        for kind, up, *offsets in node["inputs"]:
            inputs.append({
                "window": f"window(n{up}, {', '.join(map(str, offsets))})",
                "within": f"within(n{up})",
                "select": f"select(n{up}, lambda at: [at, {text(period_of(node['unit'], self.begin))!r}])",
                "previous": "previous()",
                "rate": "rate",
            }.get(kind, f"n{up}"))  # fmt: skip
        names, unit = [f"x{i}" for i in range(len(inputs))], node["unit"]
        space = f"periods({unit!r}, {str(self.start)!r}, timezone={ZONE.key!r}, partial={n == 2})"
        shops = f", 'shop': partitions({self.shops})" * (self.shops != [None])
        wiring = ", ".join(f"{name!r}: {given}" for name, given in zip(names, inputs, strict=True))
        own = [
            name if kind == "rate" else f"{name}[key]"
            for name, (kind, *_) in zip(names, node["inputs"], strict=True)
        ]
        pairs = f"zip({unit}, shop)" if shops else f"[(at, None) for at in {unit}]"
        return f"""
def one{n}(at, shop, *parts):
    called(json.dumps([{n}, at.isoformat(), shop]))
    return mix({n}, at, shop, *(parts or [unseen(f"late/{n} {{at.isoformat()}} {{shop}}")]))

@asset(partitions={{{unit!r}: {space}{shops}}}, inputs={{{wiring}}}, batch={node["batch"]!r})
def n{n}({", ".join([unit, *names])}, shop=None):
""" + (
            f"""    keys = {{(at, shop) if shop else at: (at, shop) for at, shop in {pairs}}}
    return {{key: one{n}(*both, {", ".join(own)}) for key, both in keys.items()}}
"""
            if node["batch"]
            else f"    return one{n}({', '.join([unit, 'shop', *names])})\n"
        )

    def keys(self, n):
        unit, hours = self.nodes[n]["unit"], (self.now - self.begin) // timedelta(hours=1)
        found = [period_of(unit, self.begin + timedelta(hours=h)) for h in range(hours + 1)]
        return list(dict.fromkeys(found))[: None if n == 2 else -1]

    def taken(self, n, at, kind, up, *offsets):
        """The keys of an input that a key takes."""
        theirs, unit = self.all_keys[up], self.nodes[n]["unit"]
        if kind == "within":
            return [key for key in theirs if period_of(unit, key) == at]
        if kind == "around":
            return [period_of("month", at)]
        if kind == "select":
            return list(dict.fromkeys([at, theirs[0]]))
        first, last = offsets or ((-1, -1) if kind == "previous" else (0, 0))
        place = self.all_keys[n].index(at)
        return theirs[max(0, place + first) : max(0, place + last + 1)]

    def model(self):
        """A function that gives a step's value, a mark of all that it rests on, and what it needs."""
        self.all_keys = [self.keys(n) for n in range(len(self.nodes))]

        @cache
        def step(n, at, shop):
            parts, marks, needs = [], [], []
            for kind, up, *offsets in self.nodes[n]["inputs"]:
                if kind == "rate":
                    parts.append(self.rate), marks.append(self.rate)
                    continue
                keys = self.taken(n, at, kind, up, *offsets)
                found = [step(up, key, shop) for key in keys]
                values = {Shown(key): each[0] for key, each in zip(keys, found, strict=True)}
                is_one = kind in ("same", "around", "previous")
                parts.append(next(iter(values.values()), None) if is_one else values)
                marks.append([each[1] for each in found])
                needs += [(up, key, shop) for key in keys]
            value = mix(n, Shown(at), shop, *(parts or [self.late.get((n, at, shop), "")]))
            is_open = n == 2 and at == self.all_keys[2][-1]
            return value, hash((value, is_open, repr(marks))), needs

        return step

    def change(self, kernel):
        rng, kind = self.rng, self.rng.choice(["clock", "clock", "late", "late", "rate"])
        if kind == "clock":
            self.now += timedelta(hours=rng.choice([1, 2, 11, 24, 30]))
        elif kind == "rate":
            self.rate = rng.choice("123")
            self.project.write("rate", self.rate)
        elif keys := self.keys(n := rng.choice([0, 1])):
            at, shop = rng.choice(keys), rng.choice(self.shops)
            self.late[n, at, shop] = late = str(rng.random())
            self.project.write(f"late/{n} {text(at)} {shop}", late)
            selection = {self.nodes[n]["unit"]: text(at), **({"shop": shop} if shop else {})}
            self.check(kernel, n, [(at, shop)], partition=selection, refresh=[f"n{n}"])

    def above(self, n):
        inputs = {up for _, up, *_ in self.nodes[n]["inputs"]} - {None, n}
        return {n}.union(*map(self.above, inputs))

    def check(self, kernel, n, wanted, **options):
        step, unit = self.model(), self.nodes[n]["unit"]
        expected = {
            f"{unit}={text(at)}" + f",shop={shop}" * bool(shop): step(n, at, shop)[0]
            for at, shop in wanted
        }
        needed = [(n, *key) for key in wanted]
        if not options:  # With no selection, every key above is brought up to date.
            needed = [(m, at, s) for m in self.above(n) for at in self.keys(m) for s in self.shops]
        for each in needed if options else ():
            needed += [other for other in step(*each)[2] if other not in needed]
        new = [each for each in set(needed) if step(*each)[1] not in self.computed]
        self.computed |= {step(*each)[1] for each in new}
        if self.rng.random() < 0.5:  # As a tick does, which loads no step that it need not.
            kernel.execute(
                Request("get", [f"n{n}"], every_key=False, verify=False, **options)
            ).check()
            options.pop("refresh", None)
        assert list(kernel.get(f"n{n}", **options).items()) == list(expected.items())
        assert self.project.calls() == sorted(
            json.dumps([m, text(at), shop]) for m, at, shop in new
        )

    def ask(self, kernel):
        keys = self.keys(n := self.rng.randrange(3, len(self.nodes)))
        if keys and self.rng.random() < 0.4:
            keys = keys[(first := self.rng.randrange(len(keys))) : first + self.rng.randint(1, 3)]
            options = {"partition": f"{self.nodes[n]['unit']}={text(keys[0])}..{text(keys[-1])}"}
        else:
            options = {}
        self.check(kernel, n, [(at, shop) for at in keys for shop in self.shops], **options)


@pytest.mark.parametrize("seed", SEEDS)
def test_results_are_those_of_a_run_from_nothing_and_no_key_runs_in_vain(project, seed):
    world = World(project, random.Random(seed), STARTS[seed % len(STARTS)])
    with Kernel(project.root, executor="inline", clock=lambda: world.now.timestamp()) as kernel:
        for _ in range(14):
            world.ask(kernel), world.change(kernel), world.ask(kernel)
