"""How to reach a store again, later and from another process, with no credential kept.

In the place of each credential is a hash. Its value is found again among the variables, or in the
project's file that held it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from barca.files import content_of
from barca.reads import World
from barca.tuples import NamedTuple

PROTOCOLS = {
    **dict.fromkeys(("s3", "s3a"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gs"),
    **dict.fromkeys(("abfs", "abfss", "az"), "abfs"),
}
# The option that each variable stands for. One with a dot is inside another.
VARIABLES = {
    "s3": {
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_SESSION_TOKEN": "token",
        "AWS_PROFILE": "profile",
        "AWS_ENDPOINT_URL": "endpoint_url",
        "AWS_ENDPOINT_URL_S3": "endpoint_url",
        "AWS_DEFAULT_REGION": "client_kwargs.region_name",
    },
    "gs": {"GOOGLE_APPLICATION_CREDENTIALS": "token", "STORAGE_EMULATOR_HOST": "endpoint_url"},
    "abfs": {
        f"AZURE_STORAGE_{option.upper()}": option
        for option in """account_name account_key connection_string sas_token client_id client_secret
        tenant_id""".split()
    },
}
_PUBLIC = frozenset(
    """endpoint_url region_name profile project account_name account_host access verify
    signature_version addressing_style""".split()
)
_SAME_AS = {
    "client_kwargs.endpoint_url": "endpoint_url",
    "client_kwargs.aws_access_key_id": "key",
    "client_kwargs.aws_secret_access_key": "secret",
    "client_kwargs.aws_session_token": "token",
    "username": "key",
    "password": "secret",
}
_OF_ONE_SESSION = ("asynchronous", "use_listings_cache", "listings_expiry_time", "default_")
_WORD = re.compile(r"""[^\s"'`]+""")
_LARGEST_SEARCHED = 1 << 20


def _hash(value: str) -> str:
    return blake2b(os.fsencode(value), person=b"barca credential", digest_size=16).hexdigest()


def _flat(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        elif isinstance(value, str | bool | int | float) and not name.startswith(_OF_ONE_SESSION):
            yield _SAME_AS.get(prefix + name, prefix + name), value


def _words_in(path: str) -> Iterator[str]:
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SEARCHED:
            for word in _WORD.findall(os.fsdecode(content_of(path))):
                yield from (word, word.partition("=")[2])


class Store(NamedTuple):
    """As a read's detail. Options go by their dotted names."""

    public: Mapping[str, Any]
    hashed: Mapping[str, str]
    variables: Mapping[str, str]  # The variable behind each option that the step did not give.
    files: Sequence[str] = ()  # Where the hashed values may be.

    @classmethod
    def of(cls, protocol: str, options: Mapping[str, Any], environ: Mapping[str, str]) -> Store:
        given = dict(_flat(options))
        variables = {
            o: v for v, o in VARIABLES[protocol].items() if environ.get(v) and o not in given
        }
        if "key" in given or "profile" in given:  # Credentials are not mixed.
            variables = {o: v for o, v in variables.items() if "." in o or o == "endpoint_url"}
        public, hashed = {}, {}
        for name, value in {**{o: environ[v] for o, v in variables.items()}, **given}.items():
            is_public = name.rpartition(".")[2] in _PUBLIC and not {*str(value)} & {*"@?"}
            if is_public or not isinstance(value, str) or value == "anon":
                public[name] = value
            else:
                hashed[name] = _hash(value)
        return cls(public, hashed, variables)

    @property
    def endpoint(self) -> str:
        """If the step named one itself."""
        named = (
            self.public.get(o, "")
            for o in ("endpoint_url", "account_name")
            if o not in self.variables
        )
        return " ".join(filter(None, named))

    def without_inherited(self, environ: Mapping[str, str]) -> Store:
        """What came from the caller's own variables is to come from them again, changed or not."""
        inherited = {
            option
            for option, variable in self.variables.items()
            if (value := environ.get(variable))
            and (self.public.get(option) == value or self.hashed.get(option) == _hash(value))
        }
        public = {name: value for name, value in self.public.items() if name not in inherited}
        hashed = {name: value for name, value in self.hashed.items() if name not in inherited}
        return Store(public, hashed, {}, self.files)

    def found_in(self, paths: Iterable[str]) -> list[str]:
        """Those of these files that hold one of its credentials."""
        wanted = set(self.hashed.values())
        return [p for p in paths if wanted and not wanted.isdisjoint(map(_hash, _words_in(p)))]

    def options(self, world: World) -> dict[str, Any]:
        """Where a credential is not found, the library's own search takes over."""
        flat = dict(self.public)
        if self.hashed:
            words = [word for name in self.files for word in _words_in(world.files.path(name))]
            known = {_hash(value): value for value in (*world.environ.values(), *words)}
            if known.keys() >= set(self.hashed.values()):
                flat.update({name: known[hashed] for name, hashed in self.hashed.items()})
        options: dict[str, Any] = {}
        for name, value in flat.items():
            *outer, last = name.split(".")
            inner = options
            for part in outer:
                inner = inner.setdefault(part, {})
            inner[last] = value
        return options
