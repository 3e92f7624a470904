"""The server's settings: `barca.toml`, overridden by the environment, then by arguments."""

from __future__ import annotations

import ipaddress
import math
import os
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from urllib.parse import urlsplit

from barca.config import Config
from barca.errors import UsageError, unknown
from barca_serve import BARCA_SETTINGS
from barca_views.zones import zone_named

_OLDER_VARIABLES = {"log_format": "BARCA_LOG", "webhook": "BARCA_SLACK_WEBHOOK_URL"}


@dataclass(frozen=True)
class Settings:
    """Making one checks it."""

    paths: Sequence[str] = ()
    host: str = "127.0.0.1"
    port: int = 8274
    token: str = field(default="", repr=False)
    read_token: str = field(default="", repr=False)  # It can start and change nothing.
    allowed_hosts: Sequence[str] = ()
    root_path: str = ""
    watch: bool = False
    no_schedule: bool = False
    read_only: bool = False
    timezone: str = "local"
    drain_timeout: float = 30.0
    run_timeout_seconds: float = 0.0
    max_runs: int | None = None
    capacity: int | None = None
    webhook: str = field(default="", repr=False)
    log_format: str = "console"

    def __post_init__(self) -> None:
        zone_named(self.timezone)
        if not (self.token or is_loopback(self.host)):
            raise UsageError(
                f"listening on '{self.host}' needs a token, or anyone there could start runs",
                "Set BARCA_SERVE_TOKEN or --token-file to a long random secret.",
            )
        if not re.fullmatch(r"[!-~]*", self.token + self.read_token):
            raise UsageError("the token cannot go in a header", "Use ASCII, without spaces.")
        if self.read_token and self.token in ("", self.read_token):
            raise UsageError(
                "a read-only token needs another token beside it, or it would limit nobody",
                "Set BARCA_SERVE_TOKEN or --token-file to a different secret.",
            )
        if not 0 <= self.port <= 65535:
            raise UsageError(f"{self.port} is not a port", "Use a number from 0 to 65535.")
        for name in ("drain_timeout", "run_timeout_seconds"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise UsageError(f"{name} is {value}", "Use a number of seconds, from 0 up.")
        for name in ("max_runs", "capacity"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UsageError(f"{name} is {value}", "Use a whole number of at least 1.")
        if not re.fullmatch(r"(/[\w.~-]+)*/?", self.root_path, re.ASCII):
            raise UsageError(f"'{self.root_path}' is not a path prefix", "Write it like /barca.")
        for name in self.allowed_hosts:
            if not host_name(name) or "/" in name or "*" in name:
                raise UsageError(f"'{name}' is not a host name", "Write it like barca.example.com.")
        if self.webhook and not re.fullmatch(r"https?://[^\s/]\S*", self.webhook):
            raise UsageError("the webhook is not a URL", "Start it with https:// or http://.")
        if self.log_format not in ("console", "text", "json"):
            raise unknown("log format", self.log_format, ("console", "json"))


def read(config: Config, arguments: Namespace) -> Settings:
    names = {setting.name for setting in fields(Settings)} | {"token_file", "read_token_file"}
    given = {
        **{name: v for name, v in config.table.get("server", {}).items() if name in names},
        **{name: text for name, old in _OLDER_VARIABLES.items() if (text := os.environ.get(old))},
        **config.section("serve", BARCA_SETTINGS),
        **{name: v for name, v in vars(arguments).items() if name in names and v is not None},
    }
    for token in "token", "read_token":
        if file := given.pop(f"{token}_file", None):
            is_argument = vars(arguments)[f"{token}_file"]
            given[token] = _token_in(file if is_argument else os.path.join(config.root, file))
    return Settings(**given)


def _token_in(path: str) -> str:
    remedy = "Put a long random secret in it."
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            token = file.read(4096).strip()
    except OSError as error:
        raise UsageError(f"cannot read the token file: {error}", remedy) from None
    if not token:
        raise UsageError(f"the token file {path} is empty", remedy)
    return token


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def host_name(authority: str) -> str:
    """The name in `name:port`, in lower case, or "" if it has none."""
    try:
        return "" if "@" in authority else urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""
