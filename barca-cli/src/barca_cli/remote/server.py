"""Requests to a server. Whatever goes wrong with one becomes an error with a cause and a remedy."""

from __future__ import annotations

import json
import os
import time
import urllib.request
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit

import barca
from barca import console
from barca.config import Config, duration
from barca.errors import BarcaError, Cancelled, StepFailed, UsageError
from barca_cli.remote import address
from barca_views import CLI_VERSION, Document

_TIMEOUT = 600  # A large project's status may take long.
_BRIEF_TIMEOUT = 15
_GATEWAY_ERRORS = (502, 503, 504)
_BY_CODE = {kind.code: kind for kind in (StepFailed, UsageError, Cancelled)}
_ONLY_HERE = ("store", "artifacts", "executor", "watch", "pdb", "local")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Unreachable(BarcaError):
    """No answer came. The request may or may not have arrived."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would send the token along to wherever one points, and turn a POST into a GET."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def error_of(envelope: Document) -> BarcaError:
    fields = {name: value for name, value in envelope.items() if name not in ("code", "kind")}
    return _BY_CODE.get(envelope["code"], BarcaError)(**fields)


class Server:
    def __init__(self, config: Config, arguments: Namespace) -> None:
        """Checks that it is one that this command can use."""
        for option in _ONLY_HERE:
            if vars(arguments).get(option):
                raise UsageError(f"--{option} does not go with --server", "Give one of the two.")
        self.url, self._token = address.url_of(config, arguments.server), address.token()
        self._config = config
        self._patience = duration(os.environ.get("BARCA_SERVER_RECONNECT") or 60)
        is_here = urlsplit(self.url).hostname in _LOOPBACK
        proxies = urllib.request.ProxyHandler({} if is_here else None)
        self._opener = urllib.request.build_opener(_NoRedirects, proxies)
        health = self.request("GET", "/health", timeout=_BRIEF_TIMEOUT)
        self._check_version(health)
        if (arguments.env or os.environ.get("BARCA_ENV")) and config.env != health["env"]:
            raise UsageError(
                f"the server at {self.url} has the environment '{health['env']}', not '{config.env}'",
                "Leave out --env and BARCA_ENV, or name that environment's server.",
            )

    def _check_version(self, health: Document) -> None:
        if "version" not in health:
            raise self._not_barca("/health gave no version")
        if (health["version"], health.get("cli_version")) != (barca.__version__, CLI_VERSION):
            is_alike = health["version"] == barca.__version__
            theirs = "another build" if is_alike else f"version {health['version']}"
            raise BarcaError(
                f"the server at {self.url} is {theirs} of Barca, and this is {barca.__version__}",
                "Install the same version here and there.",
            )

    def files(self, paths: Sequence[str]) -> list[str]:
        return address.served_names(self._config, paths)

    def get(self, path: str, **query: object) -> Document:
        return self.request("GET", path, query)

    def get_patiently(self, path: str, **query: object) -> Document:
        return self.patiently(lambda: self.request("GET", path, query, timeout=_BRIEF_TIMEOUT))

    def patiently(self, ask: Callable[[], Document]) -> Document:
        """For a request that is safe to repeat: it outlasts a lost connection, or a restart."""
        deadline = None
        while True:
            try:
                answer = ask()
            except Unreachable as error:
                if deadline is None:
                    deadline = time.monotonic() + self._patience
                    console.note(f"{error.error}; trying again for {self._patience:g}s")
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.3)
            else:
                if deadline is not None:
                    console.note("the server answers again")
                return answer

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] = {},
        body: Document | None = None,
        timeout: float = _TIMEOUT,
    ) -> Document:
        given = {name: value for name, value in query.items() if value is not None}
        url = f"{self.url}{path}?{urlencode(given, doseq=True, errors='replace')}".rstrip("?")
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, data, headers, method=method)
        request.add_header("Content-Type", "application/json")
        try:
            try:
                reply = self._opener.open(request, timeout=timeout)
            except HTTPError as refused:
                reply = refused
            with reply:
                return self._answer(reply.status, reply.headers, reply.read())
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise self._unreachable(f"{cause}".strip()[:200] or type(cause).__name__) from None

    def _answer(self, status: int, headers: Mapping[str, str], content: bytes) -> Document:
        if status == 401 or headers.get("WWW-Authenticate", "").startswith("Bearer"):
            problem = f"refuses the token in {address.TOKEN}" if self._token else "needs a token"
            remedy = f"Set {address.TOKEN} to the token that the server was started with."
            raise UsageError(f"the server at {self.url} {problem}", remedy)
        if status in _GATEWAY_ERRORS:
            raise self._unreachable(f"its proxy answers HTTP {status}")
        if 300 <= status < 400:
            problem = f"{self.url} redirects to {headers.get('Location')}"
            raise BarcaError(problem, "Give --server the address that the server has there.")
        try:
            document = json.loads(content)
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise self._not_barca(f"it answers HTTP {status}, and not with Barca's JSON")
        if status < 300:
            for problem in document.pop("not_loaded", ()):
                console.note(f"note: the server has not loaded {problem}")
            return document
        if not {"error", "code", "remediation"} <= document.keys():
            raise self._not_barca(f"it answers HTTP {status}")
        if status == 404 and document["error"].endswith("/health: Not Found"):
            raise self._not_barca("a server is at that host and port, but under another path")
        raise error_of(document)

    def _unreachable(self, why: str) -> Unreachable:
        remedy = "Check the URL, and that `barca serve` is running there."
        return Unreachable(f"cannot reach the server at {self.url}: {why}", remedy)

    def _not_barca(self, why: str) -> BarcaError:
        remedy = "Check the URL, with any path that a proxy adds."
        return BarcaError(f"{self.url} is not a Barca server: {why}", remedy)
