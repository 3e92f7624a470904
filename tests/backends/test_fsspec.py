import json
import os
from pathlib import Path

import fsspec
import pytest
from backends.services import DEAD_PORT, SECRET_KEY
from harness import eventually

from barca import Kernel, testing
from barca.config import Config
from barca.errors import StorageError, UsageError
from barca.testing.artifacts import DATA, put, read
from barca_artifacts_fsspec.store import open_artifacts

PIPELINE = """
    @asset
    def large(): called("large"); return list(range(5000))
    @asset(inputs={"large": large})
    def total(large): return sum(large)
"""


def store_in(folder, settings, env=None):
    (folder / "barca.toml").write_text(settings)
    return open_artifacts(Config(folder, env))


@pytest.fixture
def store(tmp_path, s3_settings):
    return store_in(tmp_path, s3_settings)


@pytest.fixture
def files(s3):
    return fsspec.filesystem("s3", endpoint_url=s3.endpoint, use_listings_cache=False)


class TestOnS3(testing.ArtifactStoreContract):
    pass


class TestOnAFileSystem(testing.ArtifactStoreContract):
    @pytest.fixture
    def store(self, tmp_path):
        return store_in(tmp_path, f'[plugins.fsspec]\nurl = "file://{tmp_path}/remote"')


def test_a_download_is_kept_and_a_damaged_copy_is_replaced(store, files, bucket, tmp_path):
    name, other = put(store), store.cached_in(str(tmp_path / "other"))
    Path(other.fetch(name)).write_bytes(DATA[::-1])
    assert read(other, name) == DATA
    files.rm_file(f"{bucket}/barca/default/{name}")
    assert read(other, name) == DATA


def test_a_damaged_original_is_computed_again(new_project, s3_settings, files, bucket):
    new_project.write("barca.toml", f'artifacts = "fsspec"\n{s3_settings}')
    new_project.pipeline(PIPELINE)
    new_project.get("large")
    (original,) = files.glob(f"{bucket}/barca/default/*.json")
    whole = files.cat(original)
    files.pipe(original, whole[::-1])
    next(new_project.root.rglob(os.path.basename(original))).unlink()
    assert new_project.get("total") == sum(range(5000))
    assert new_project.calls() == ["large", "large"]
    assert files.cat(original) == whole


def test_only_its_own_files_are_listed(store, files, bucket, s3_settings, tmp_path):
    name = put(store)
    files.pipe(f"{bucket}/barca/default/notes.txt", b"someone else's")
    assert [entry[0] for entry in store.entries()] == [name]
    assert list(store_in(tmp_path, s3_settings, "prod").entries()) == []


def test_many_questions_get_true_answers(tmp_path):
    store = store_in(tmp_path, f'[plugins.fsspec]\nurl = "file://{tmp_path}/remote"')
    other = store.cached_in(str(tmp_path / "other"))
    for size in range(1, 60):
        assert other.has(name := put(store, b"x" * size), size)
        assert not other.has(name, size + 1)


def test_the_cache_drops_its_oldest_files(tmp_path):
    store = store_in(tmp_path, f'[plugins.fsspec]\nurl = "file://{tmp_path}/remote"\ncache_gb = 0')
    old, recent = put(store), put(store, DATA * 2)
    paths = [Path(store.fetch(name)) for name in (old, recent)]
    os.utime(paths[0], (0, 0))
    put(store, DATA * 3)
    assert [path.exists() for path in paths] == [False, True]
    assert read(store, old) == DATA


def test_a_sink_uses_the_same_endpoint(project, s3, s3_settings, files, bucket):
    project.write("barca.toml", f'artifacts = "fsspec"\n{s3_settings}')
    project.pipeline(f'@asset\n@sink("s3://{bucket}/out/a.json")\ndef a(): return [1]')
    project.get("a")
    assert json.loads(files.cat(f"{bucket}/out/a.json")) == [1]


def test_a_dataset_in_a_bucket_keeps_others_objects(project, colleague, s3_settings, files, bucket):
    foreign = ["k=1/.keep", "k=1/part-7.jsonl", "k=2/mine", "k=9/part-0.jsonl"]
    for checkout, keys in (project, [1, 2, 3]), (colleague, [1]):
        checkout.write("barca.toml", f'artifacts = "fsspec"\n{s3_settings}')
        checkout.pipeline(f"""
            @asset(partitions={{"k": partitions({keys})}})
            @sink("s3://{bucket}/lake/")
            def a(k): called(k); return {keys}
        """)
    files.call_s3("put_object", Bucket=bucket, Key="lake/")  # As a console makes a folder.
    project.get("a")
    files.pipe({f"{bucket}/lake/{name}": b"precious" for name in foreign})
    assert "{env}" in colleague.error("get", "--env", "dev") and colleague.calls() == []
    colleague.get("a")
    files.invalidate_cache()
    names = [path.removeprefix(f"{bucket}/lake/") for path in files.find(f"{bucket}/lake")]
    assert [name for name in names if name[:1] == "k"] == sorted([*foreign, "k=1/part-0.jsonl"])
    assert json.loads(files.cat(f"{bucket}/lake/k=1/part-0.jsonl")) == [1]


def test_an_unreachable_store_is_one_error_without_credentials(project, s3_settings, s3):
    project.env["AWS_MAX_ATTEMPTS"] = "1"
    closed = f"http://user:in-the-url@127.0.0.1:{DEAD_PORT}"
    settings = s3_settings.replace(f'"{s3.endpoint}"', f'"{closed}", token = "in-the-options"')
    project.write("barca.toml", f'artifacts = "fsspec"\n{settings}')
    project.pipeline(PIPELINE)
    failed = project.barca("get", "total", "--json", code=3)
    assert "cannot use the artifact store s3://" in json.loads(failed.stderr)["error"]
    kept = b"".join(path.read_bytes() for path in project.root.rglob("ledger.db*"))
    for secret in ("in-the-url", "in-the-options", SECRET_KEY):
        assert secret not in failed.stdout + failed.stderr
        assert secret.encode() not in kept


def test_an_outage_in_mid_run_loses_no_recorded_result(project, tmp_path):
    project.write(
        "barca.toml", f'artifacts = "fsspec"\nplugins.fsspec.url = "file://{tmp_path}/on"'
    )
    project.pipeline(PIPELINE + """
    @asset(inputs={"large": large})
    def twice(large): called("twice"); wait_for("go"); return large * 2
    """)  # fmt: skip
    running = project.start("get", "twice", "--json")
    eventually(lambda: "twice" in project.all_calls())
    (tmp_path / "on").rename(tmp_path / "off")
    (tmp_path / "on").touch()  # Nothing can be written under it now.
    project.write("go", "")
    (line,) = running.communicate(timeout=60)[1].splitlines()
    assert (running.returncode, "artifact store" in line) == (3, True)
    (tmp_path / "on").unlink()
    (tmp_path / "off").rename(tmp_path / "on")
    assert len(project.get("twice")) == 10_000
    assert project.calls() == ["large", "twice", "twice"]


def test_secrets_are_taken_out_of_any_text(tmp_path):
    store = store_in(tmp_path, '[plugins.fsspec]\nurl = "file:///x"\noptions.auth.sas = "0ption"')
    text = f"0ption {SECRET_KEY} http://u:pass@host/a?sig=signed&b=c ended"
    assert store.redact(text) == "*** *** http://***@host/a?*** ended"


def test_a_missing_bucket_is_reported_and_not_created(tmp_path, s3_settings, bucket, files):
    with pytest.raises(StorageError, match="bucket does not exist"):
        put(store_in(tmp_path, s3_settings.replace(bucket, "absent")))
    assert not files.exists("absent")


@pytest.mark.parametrize("url", ["", "bucket/x", "s3://key:hidden@bucket", "s3://b?sig=hidden"])
def test_a_bad_url_is_refused_and_not_shown(tmp_path, url):
    (tmp_path / "barca.toml").write_text(f'[plugins.fsspec]\nurl = "{url}"')
    with pytest.raises(UsageError, match="BARCA_FSSPEC_URL") as failure:
        assert Kernel(tmp_path, artifacts="fsspec").artifacts
    assert "hidden" not in str(failure.value)
