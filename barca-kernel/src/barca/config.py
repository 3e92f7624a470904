"""A project's root and settings: `barca.toml`, overridden by the environment, then by arguments."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from barca.errors import UsageError, unknown

FILE = "barca.toml"
ENV_VARIABLE = "BARCA_ENV"
Schema = Mapping[str, Any]  # Each key's type, or a table's own schema. `list` is of strings.
_SCHEMA: Schema = {
    "default_env": str,
    "store": str,
    "artifacts": str,
    "executor": str,
    "disable_plugins": list,
    "discovery": {"include": list, "exclude": list},
    "execution": {"pool_size": int, "capacity": int},
    "outputs": {"max_size": str},
    "server": {
        "url": str,
        "drain_timeout": float,
        "max_runs": int,
        "capacity": int,
        "run_timeout_seconds": float,
    },
    "limits": dict,
    "plugins": dict,
}
_TYPE_NAMES = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list of strings",
    dict: "a table",
}


class Config:
    def __init__(self, root: str | os.PathLike[str] | None = None, env: str | None = None) -> None:
        self.root = find_root(os.getcwd()) if root is None else os.path.realpath(root)
        if not os.path.isdir(self.root):
            raise UsageError(f"{self.root} is not a folder", "Give the project's root folder.")
        self.table = table = _read(os.path.join(self.root, FILE))
        if env is None:
            env = os.environ.get(ENV_VARIABLE) or table.get("default_env", "default")
        self.env = env if env.isascii() else _accented(env)
        if self.env != "default" and not re.fullmatch(r"\w[\w.-]{0,99}", self.env):
            raise UsageError(
                f"'{self.env}' cannot name an environment", "Use letters, digits, '_', '-' and '.'."
            )
        self.store: str = os.environ.get("BARCA_STORE") or table.get("store", "sqlite")
        self.artifacts: str = os.environ.get("BARCA_ARTIFACTS") or table.get("artifacts", "")
        self.executor: str = os.environ.get("BARCA_EXECUTOR") or table.get("executor", "process")
        self.disabled: list[str] = table.get("disable_plugins", [])
        self.include: list[str] = table.get("discovery", {}).get("include", [])
        self.exclude: list[str] = table.get("discovery", {}).get("exclude", [])
        self.pool_size = self._count("pool_size") or _cores()
        self.capacity = self._count("capacity") or self.pool_size
        self.largest_outputs = _bytes(table.get("outputs", {}).get("max_size"))
        self.limits: dict[str, int] = table.get("limits", {})
        for name, places in self.limits.items():
            if type(places) is not int or places < 1:
                problem = f"{FILE}: limits.{name} is {places!r}"
                raise UsageError(problem, "Use a whole number of at least 1.")
        self.home = os.path.join(self.root, ".barca")
        self.state = os.path.join(self.home, "env", self.env)
        # Only a process that has run no user code, such as the command line, may set this.
        self.may_fork = False
        self.is_read_only = False  # The store is another environment's: open it without a change.
        # The kernel sets this. It names the ledger in an artifact store that others may share.
        self.claimant: Callable[[], str] = str
        # The rest is for `barca_configure`.
        self.given: set[str] = set()  # The parts that the caller chose, and "overrides" if any.
        self.is_scratch = False  # The store keeps nothing, so nothing is written to the project.
        self.scratch_store = ""  # It stands in for a store that does not exist yet.
        self.in_process_executor = ""  # For nodes that exist only in this process.
        # These serializers are offered a value before the others, and these after them.
        self.first_formats: list[str] = []
        self.last_formats: list[str] = []

    @property
    def cache(self) -> str | None:
        """The folder for files that only save time."""
        return None if self.is_scratch else os.path.join(self.home, "cache")

    def artifact_store(self, installed: Collection[str]) -> str:
        """The name of the one to use. A ledger that has one of its own name comes with that."""
        return self.artifacts or (self.store if self.store in installed else "local")

    def copy(self) -> Config:
        copy = Config.__new__(Config)
        vars(copy).update(vars(self))
        return copy

    def _count(self, name: str) -> int | None:
        variable = f"BARCA_{name.upper()}"
        given = os.environ.get(variable) or self.table.get("execution", {}).get(name)
        if given is not None and not (str(given).isdecimal() and int(given) > 0):
            where = variable if os.environ.get(variable) else f"{FILE}: execution.{name}"
            raise UsageError(f"{where} is '{given}'", "Use a whole number of at least 1.")
        return None if given is None else int(given)

    def section(self, plugin: str, schema: Schema) -> dict[str, Any]:
        """A plugin's checked `[plugins.NAME]` table. `BARCA_NAME_KEY` overrides a string in it."""
        table = self.table.get("plugins", {}).get(plugin, {})
        _check({plugin: table}, {plugin: schema}, "plugins.")
        given = {key: os.environ.get(f"BARCA_{plugin}_{key}".upper()) for key in schema}
        return {
            **table,
            **{key: text for key, text in given.items() if text and schema[key] is str},
        }

    def make_state(self) -> str:
        """Create this environment's folder, in a `.barca/` that git ignores."""
        os.makedirs(self.state, exist_ok=True)
        ignore = os.path.join(self.home, ".gitignore")
        if not os.path.exists(ignore):
            with open(ignore, "w") as file:
                file.write("*\n")
        return self.state

    def checkout(self) -> str:
        """Names this copy of the project, even if it is moved. Several may share one ledger."""
        path = os.path.join(self.home, "checkout")
        with suppress(OSError):  # The name of its one file, since that appears whole or not at all.
            os.mkdir(path)
            os.close(os.open(os.path.join(path, os.urandom(8).hex()), os.O_CREAT, 0o644))
        return "".join(os.listdir(path)) if os.path.isdir(path) else ""


def find_root(start: str) -> str:
    folder = start = os.path.realpath(start)
    while not os.path.isfile(os.path.join(folder, FILE)):
        if folder == os.path.dirname(folder):
            return start
        folder = os.path.dirname(folder)
    return folder


def shell_folder() -> str:
    """The current folder by the path that led to it, whose links a deploy may later swap."""
    with suppress(KeyError, OSError):
        if os.path.isabs(named := os.environ["PWD"]) and os.path.samefile(named, "."):
            return named
    return os.getcwd()


def duration(given: object) -> float:
    """Seconds from a number, a timedelta, or text such as `90s`, `1h30m` or `7d`."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "": 1}
    seconds = given.total_seconds() if hasattr(given, "total_seconds") else given
    if isinstance(given, str) and re.fullmatch(r"(\d+(\.\d+)? ?([smhdw] ?|$))+", given):
        seconds = sum(float(n) * units[u] for n, u in re.findall(r"([\d.]+) ?([smhdw]?)", given))
    if not (type(seconds) is int or type(seconds) is float) or not seconds >= 0:
        raise UsageError(f"{given!r} is not a duration", "Write it like 90s, 15m, 1h or 7d.")
    return float(seconds)


def _bytes(given: str | None) -> int:
    if given is None:
        return 10**9
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(i?)b?", given.strip().lower())):
        problem = f"{FILE}: outputs.max_size is {given!r}"
        raise UsageError(problem, 'Write it like "500MB" or "2GB".')
    return int(float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " "))


def _accented(name: str) -> str:
    """An environment's name goes into paths and variables, so the locale has to have its letters."""
    from unicodedata import normalize

    name = normalize("NFC", name)  # An accent may be typed as part of its letter or after it.
    encoding = sys.getfilesystemencoding()
    if encoding != "utf-8" and name.encode(encoding, "replace").decode(encoding) != name:
        raise UsageError(
            f"the environment {name!a} cannot be named in this locale's encoding, {encoding}",
            "Set PYTHONUTF8=1, or use a UTF-8 locale.",
        )
    return name


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # Linux only.
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _read(path: str) -> dict[str, Any]:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return {}
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            table = tomllib.loads(file.read())
    except (ValueError, OSError) as error:
        raise UsageError(f"{FILE}: {error}", "Correct the file; it is TOML, in UTF-8.") from None
    _check(table, _SCHEMA, "")
    return table


def _check(table: Mapping[str, Any], schema: Schema, prefix: str) -> None:
    for key, value in table.items():
        if key not in schema:
            raise unknown("setting", prefix + key, [prefix + name for name in schema]).at(
                FILE, None
            )
        wanted = dict if isinstance(schema[key], Mapping) else schema[key]
        fits = type(value) is wanted or (wanted is float and type(value) is int)
        if not fits or (wanted is list and not all(isinstance(item, str) for item in value)):
            raise UsageError(
                f"{FILE}: {prefix}{key} is {value!r}", f"Make it {_TYPE_NAMES[wanted]}."
            )
        if isinstance(schema[key], Mapping):
            _check(value, schema[key], f"{prefix}{key}.")
