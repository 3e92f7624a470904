"""Which server a command means."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from barca.config import FILE, Config
from barca.errors import UsageError

_EXAMPLE = "Write it like http://127.0.0.1:8274, or https://example.com/barca."
TOKEN = "BARCA_SERVE_TOKEN"


def url_of(config: Config, given: str) -> str:
    url = given or os.environ.get("BARCA_SERVER") or config.table.get("server", {}).get("url")
    if not url:
        raise UsageError(
            "--server has no URL, and none is configured",
            f"Give one, or set BARCA_SERVER, or `url` under [server] in {FILE}.",
        )
    if "@" in url:  # It is not quoted, since it may hold a password.
        raise UsageError("the server's URL has a user name in it", f"Put the token in {TOKEN}.")
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or parts.query or not re.fullmatch(r"[!-~]*", parts.netloc + parts.path):
        raise UsageError(f"'{url}' is not the URL of a server", _EXAMPLE)
    # What people have at hand is often the address of a page of the UI.
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/ui')}"


def token() -> str:
    found = os.environ.get(TOKEN, "").strip()
    if not re.fullmatch(r"[!-~]*", found):
        raise UsageError(f"{TOKEN} cannot go in a header", "Use ASCII, without spaces.")
    return found


def served_names(config: Config, paths: Sequence[str]) -> list[str]:
    """Files and folders as the server knows them: from the project's root."""
    return [os.path.relpath(os.path.realpath(path), config.root) for path in paths]
