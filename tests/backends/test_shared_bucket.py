"""Ledgers that keep their artifacts at one URL never delete what another of them needs."""

import shutil

import fsspec
import pytest

from barca import Kernel
from barca_cli.maintenance.backup import backup
from barca_cli.maintenance.gc import collect
from barca_cli.maintenance.restore import restore


class Bucket:
    def __init__(self, settings, files, path):
        self.settings, self.files, self.path = settings, files, path
        self.kernels = []

    def checkout(self, project, more="", **options):
        project.write("barca.toml", f'artifacts = "fsspec"\n{more}\n{self.settings}')
        self.kernels.append(Kernel(project.root, **{"executor": "inline", **options}))
        return self.kernels[-1]

    def words(self):
        self.files.invalidate_cache()
        paths = self.files.glob(f"{self.path}/default/*.json")
        return sorted(self.files.cat(path)[1:4].decode() for path in paths)


@pytest.fixture
def shared(request, tmp_path):
    if getattr(request, "param", "folder") == "s3":
        settings, name, s3 = map(request.getfixturevalue, ("s3_settings", "bucket", "s3"))
        files = fsspec.filesystem("s3", endpoint_url=s3.endpoint, use_listings_cache=False)
        bucket = Bucket(settings, files, f"{name}/barca")
    else:
        settings = f'[plugins.fsspec]\nurl = "file://{tmp_path}/bucket"'
        bucket = Bucket(settings, fsspec.filesystem("file"), f"{tmp_path}/bucket")
    yield bucket
    for kernel in bucket.kernels:
        kernel.close()


def compute(kernel, *words):
    for word in words:
        with open(f"{kernel.config.root}/pipeline.py", "w") as file:
            file.write(f"from barca import asset\n@asset\ndef big(): return {word!r} * 5000")
        kernel.get("big")


@pytest.mark.parametrize("shared", ["folder", "s3"], indirect=True)
def test_a_file_that_two_computed_goes_with_the_last_of_them(shared, project, colleague):
    ours, theirs = shared.checkout(project), shared.checkout(colleague)
    compute(ours, "one"), compute(theirs, "one", "two"), compute(ours, "two", "six", "ten")
    assert collect(ours, dry_run=True)["evicted_files"] == 1
    report = collect(ours)
    assert (report["evicted_files"], shared.words()) == (1, ["one", "ten", "two"])
    assert "--orphans" in report["restricted"]
    assert (collect(theirs)["evicted_files"], shared.words()) == (1, ["ten", "two"])
    assert len(shared.files.find(shared.path)) == 4  # Each has one claim, and no other is left.
    assert collect(ours, orphans=True)["restricted"] is None
    assert (shared.words(), len(shared.files.find(shared.path))) == (["ten"], 2)


def test_a_worker_claims_for_its_ledger(shared, new_project):
    compute(kernel := shared.checkout(new_project, executor="process"), "one", "two")
    assert (collect(kernel)["restricted"], shared.words()) == (None, ["two"])


def test_a_file_without_claims_stays_although_it_is_computed_again(shared, project, colleague):
    ours, theirs = shared.checkout(project), shared.checkout(colleague)
    compute(theirs, "one")
    shutil.rmtree(f"{shared.path}/default/claims")  # As an earlier release left it.
    compute(ours, "one", "two"), collect(ours)
    assert shared.words() == ["one", "two"]


def test_a_restored_backup_is_another_ledger(shared, project, colleague, tmp_path):
    ours, theirs = shared.checkout(project), shared.checkout(colleague)
    compute(ours, "one"), backup(ours, tmp_path / "copy"), restore(theirs, tmp_path / "copy")
    compute(ours, "two"), collect(ours)
    assert shared.words() == ["one", "two"]
    compute(theirs, "two"), collect(theirs)
    assert shared.words() == ["two"]


def test_a_copied_project_leaves_the_files_of_its_original(shared, project, colleague):
    compute(original := shared.checkout(project), "one"), original.close()
    shutil.copytree(project.root, colleague.root, dirs_exist_ok=True)
    compute(copy := shared.checkout(colleague), "two"), collect(copy)
    assert shared.words() == ["one", "two"]


def test_checkouts_on_one_ledger_count_as_one(shared, new_project, colleague, postgres_settings):
    ours = shared.checkout(new_project, postgres_settings, store="postgres")
    theirs = shared.checkout(colleague, postgres_settings, store="postgres")
    compute(ours, "one", "two"), compute(theirs, "six")
    another = postgres_settings.replace('schema = "', 'schema = "another')
    compute(shared.checkout(colleague, another, store="postgres"), "two")
    collect(theirs)
    assert shared.words() == ["six", "two"]
