"""With other people's files and links all about, no sink, `gc` or `restore` changes one of them."""

import hashlib
import os
import random
import shutil
import time
from contextlib import suppress

import pytest

from barca import Kernel
from barca.errors import StepFailed
from barca_cli.maintenance.backup import backup
from barca_cli.maintenance.gc import collect
from barca_cli.maintenance.restore import restore

DAYS = ["mon", "tue", "a/b", "..", "*", "é @="]
MD5 = hashlib.md5(b"precious").hexdigest()
NAMES = [
    ".env", ".git/HEAD", "notes.txt", "part-1.csv", "part-9.csv", "part-mine.csv", "day=old/part-0.csv",
    "o_day_old.json", "a b\n*[1]", "caf\udce9", ".barca-mine.tmp", "_SUCCESS", "ab/about.txt", "12-notes",
    MD5, f"{MD5}.json", f"{MD5[:2]}/{MD5}.json", f"copy.partial-{os.getpid()}/mine",
]  # fmt: skip
STATE = ".barca/env/default"
FOLDERS = [
    ".", "out", "real", "real/day=mon", "real/day=tue", "real/_barca_sink", ".barca/cache", STATE,
    ".barca/backups", f"{STATE}/artifacts", f"{STATE}/artifacts/staging", "bucket/default",
]  # fmt: skip


def state_of(path):
    status = os.lstat(path)
    held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
    return status.st_ino, status.st_mode, held


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCATTER_SEEDS", 2))))
def test_what_barca_did_not_write_stays_as_it_is(lake, project, tmp_path, seed):
    chance, root = random.Random(seed), lake.root
    if seed % 2:
        url = f"file://{root}/bucket"
        project.write("barca.toml", f'artifacts = "fsspec"\nplugins.fsspec.url = "{url}"')
    (root / "real").mkdir(), (root / "link").symlink_to("real")
    dataset = chance.choice(["real/", "link/", "nowhere/../real/", f"file://{root}/./link//"])
    lake.declare(f'"{dataset}", serializer="csv", rows_per_file=1', '"link/../out/o.json"')
    project.edit('{"n": n}', '{"n": str(n) * 1500}')  # Large enough for the artifact store.
    vault = project.write(tmp_path / "vault/part-0.csv", "precious")
    foreign = {path: state_of(path) for path in (vault, vault.parent, root / "link")}

    def scatter():
        path = root / chance.choice(FOLDERS) / chance.choice(NAMES)
        if os.path.lexists(path) or any(folder.is_symlink() for folder in path.parents):
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if link := chance.choice([None, None, None, vault, vault.parent, "dangling"]):
            path.symlink_to(link)
        else:
            path.write_text("precious"), os.utime(path, (0, 0))
        foreign[path] = state_of(path)

    def get():
        rows = {day: chance.randint(1, 3) for day in chance.sample(DAYS, chance.randint(0, 4))}
        try:
            lake.get(**rows)
        except StepFailed as error:
            assert "is in the way" in error.error
            return
        own = [name for name in lake.tree("real") if root / "real" / name not in foreign]
        assert len(own) == sum(rows.values()) or not rows

    def maintain(action):
        with Kernel(root, executor="inline", clock=lambda: time.time() + 1e8) as kernel:
            action(kernel)

    def back_up(kernel):
        with suppress(FileNotFoundError):
            shutil.rmtree(root / "copy")
        backup(kernel, str(root / "copy"))

    lake.get(mon=2, tue=3), maintain(back_up)
    actions = [
        *[get] * 4,
        lambda: maintain(back_up),
        lambda: maintain(lambda kernel: collect(kernel, max_size=0, inactive=True, orphans=True)),
        lambda: maintain(lambda kernel: restore(kernel, str(root / "copy"))),
    ]
    for _ in range(3):
        for action in chance.sample(actions, len(actions)):
            for _ in range(6):
                scatter()
            action()
            assert {path: state_of(path) for path in foreign} == foreign
            assert os.listdir(vault.parent) == [vault.name]
