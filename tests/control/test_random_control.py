"""Random trials, pins, edits and refreshes, against a model of what each run has to give.

`CONTROL_SEEDS=200 pytest tests/control/test_random_control.py` runs more.
"""

import os
import random

import pytest

from barca import BarcaError
from barca_cli.maintenance.gc import collect

PIPELINE = """
    @asset(partitions={{"n": partitions(range({keys}))}}, params=["times"])
    def raw(n, times=1):
        timeout = {timeout}
        return [{code}, times, unseen("moment")]
    @asset(partitions={{"n": partitions_from(raw)}})
    def clean(n, raw): return raw
    @asset(inputs={{"parts": collect(clean)}})
    def total(parts): return parts
"""


class Model:
    """A key's value tells the code, the parameter and the moment that made it."""

    def __init__(self, project, kernel, chance):
        self.project, self.kernel, self.chance = project, kernel, chance
        self.source = dict(keys=4, timeout=0, code=0)
        self.moment = ""
        self.cached = {}  # By parameter value and key, under the present code.
        self.pins = {}
        self.runs = {}  # What each run had of `raw`.
        self.has_removed = False

    def edit(self, part):
        self.source[part] += 1
        self.project.pipeline(PIPELINE.format(**self.source))

    def some(self, keys):
        return sorted(self.chance.sample(list(keys), self.chance.randint(1, min(3, len(keys)))))

    def get(self, keys=None, times=1, is_refresh=False):
        every, had = range(self.source["keys"]), {}
        for n in keys or every:
            if times == 1 and n in self.pins:
                had[n] = self.pins[n]
                continue
            if is_refresh or (times, n) not in self.cached:
                self.cached[times, n] = [self.source["code"], times, self.moment]
            had[n] = self.cached[times, n]
        options = dict(params={"times": times}, refresh=["raw"] * is_refresh)
        if keys:
            assert self.kernel.get("clean", partition={"n": keys}, **options) == labelled(had)
        else:
            assert self.kernel.get("total", **options) == list(had.values())
        self.runs[self.kernel.history(1)[0]["run_id"]] = had

    def get_all(self):
        self.get()

    def get_some(self):
        self.get(self.some(range(self.source["keys"])), is_refresh=self.chance.random() < 0.6)

    def trial(self):
        keys = self.chance.choice([None, self.some(range(self.source["keys"]))])
        self.get(keys, self.chance.randint(2, 3), self.chance.random() < 0.3)

    def add_key(self):
        self.edit("keys")

    def change_code(self):
        self.edit("code")
        self.cached.clear()

    def accept(self):
        self.get()
        if not self.pins:
            self.edit("timeout")
            self.kernel.accept("raw")
            self.cached = {key: value for key, value in self.cached.items() if key[0] == 1}
            assert self.kernel.plan("total")["summary"]["will_run"] == 0

    def recall(self):
        """A run and what it had, unless that is gone."""
        run, had = self.chance.choice(list(self.runs.items()))
        try:
            for node in "raw", "clean":
                assert self.kernel.get(node, at=run) == labelled(had)
        except BarcaError as error:
            if not (self.has_removed and "has been removed" in error.error):
                raise
            return None, {}
        return run, had

    def pin(self):
        run, had = self.recall()
        if run:
            keys = self.some(had)
            self.kernel.pin("raw", at=run, partition={"n": keys})
            self.pins |= {n: had[n] for n in keys}

    def unpin(self):
        if self.pins:
            keys = self.some(self.pins)
            self.kernel.unpin("raw", partition={"n": keys})
            self.pins = {n: value for n, value in self.pins.items() if n not in keys}

    def forget(self):
        self.get([n := self.chance.randrange(self.source["keys"])])
        self.kernel.forget("raw", partition={"n": n})
        self.pins.pop(n, None)
        self.cached = {key: value for key, value in self.cached.items() if key[1] != n}
        self.has_removed = True

    def gc(self):
        collect(self.kernel)
        self.has_removed = True
        self.get()
        self.change_code()  # Which trials are left is not modelled.


def labelled(had):
    return {f"n={n}": value for n, value in had.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("CONTROL_SEEDS", 2))))
def test_each_run_gives_what_the_model_says(project, kernel, seed):
    chance = random.Random(seed)
    model = Model(project, kernel, chance)
    model.add_key(), model.get()
    often = ["get_all", "get_some", "recall"] * 4 + ["trial", "unpin", "add_key"] * 2
    for moment in range(30):
        project.write("moment", str(moment))
        model.moment = str(moment)
        print(action := chance.choice([*often, "pin", "accept", "forget", "gc", "change_code"]))
        getattr(model, action)()
