import os
from contextlib import closing

import pytest
from backends import services
from harness import Project


@pytest.fixture(scope="session")
def postgres():
    if not services.POSTGRES:
        pytest.skip("PostgreSQL is not installed under /usr/lib/postgresql")
    with closing(services.Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    if not services.PGBOUNCER:
        pytest.skip("pgbouncer is not installed")
    with closing(services.Pgbouncer(postgres)) as pooler:
        yield pooler


@pytest.fixture(scope="session")
def s3():
    with closing(services.S3()) as server:
        yield server


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    hidden = tmp_path_factory.getbasetemp()
    with closing(services.Dask(hidden=hidden, ONLY_THERE="the worker's")) as dask:
        yield dask


@pytest.fixture(autouse=True)
def dummy_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "PG", "BARCA_"))]:
        monkeypatch.delenv(name)
    for name, value in services.AWS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def postgres_settings(postgres):
    return f'[plugins.postgres]\nurl = "{postgres.url}"\nschema = "s{os.urandom(4).hex()}"\n'


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


@pytest.fixture
def s3_settings(s3, bucket):
    options = f'{{ endpoint_url = "{s3.endpoint}" }}'
    return f'[plugins.fsspec]\nurl = "s3://{bucket}/barca"\noptions = {options}\n'


@pytest.fixture
def colleague(tmp_path):
    """A second checkout, in another folder."""
    with closing(Project(tmp_path / "colleague" / "project")) as project:
        yield project
