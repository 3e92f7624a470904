"""What every request passes first: Host, Origin, user or token, `--read-only` and the body's size."""

from __future__ import annotations

import hmac
import os

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from barca.errors import UsageError
from barca_serve.api.replies import Reply, refusal
from barca_serve.peers import Address, user_of
from barca_serve.settings import Settings, host_name, is_loopback

MAX_BODY = 1 << 20
# A client that is still sending when the connection closes sees a broken pipe, not the refusal.
_READ_AT_MOST = 64 * MAX_BODY
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_FOR_MONITORS = ("/health", "/metrics")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, own_user_only: bool) -> None:
        self.app, self.settings, self.own_user_only = app, settings, own_user_only
        self.names = {host_name(name) for name in settings.allowed_hosts}
        # Elsewhere the names are not known, and the token does what this check is for.
        self.checks_host = bool(self.names) or is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        scope["root_path"] = self.settings.root_path.rstrip("/")  # Routes match with it or without.
        if reply := self._objection(scope, Headers(scope=scope)):
            return await reply(scope, receive, send)
        body, size, more = bytearray(), 0, True
        while more and size <= _READ_AT_MOST:
            if (message := await receive())["type"] != "http.request":
                return None
            size, more = size + len(message.get("body", b"")), message.get("more_body", False)
            if size <= MAX_BODY:
                body += message.get("body", b"")
        if size > MAX_BODY:
            return await _too_large()(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).setdefault("X-Content-Type-Options", "nosniff")
            await send(message)

        # Every body is JSON, and `curl -d` does not say so.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        return await self.app(scope, replay, answer)

    def _objection(self, scope: Scope, headers: Headers) -> Reply | None:
        host, origin, settings = headers.get("host", ""), headers.get("origin"), self.settings
        name, remedy = host_name(host), "If that is this server's name, give it to --allow-host."
        if self.checks_host and not (is_loopback(name) or name in self.names):
            return refusal(403, UsageError(f"the Host '{host}' is not this server", remedy))
        if origin is not None:
            site = origin.partition("://")[2]
            if not site or not (site.lower() == host.lower() or host_name(site) in self.names):
                return refusal(403, UsageError(f"the Origin '{origin}' is another site", remedy))
        path = scope["path"]
        if path.startswith(scope["root_path"] + "/"):
            path = path.removeprefix(scope["root_path"])
        if self.own_user_only and path not in _FOR_MONITORS and not _is_from_own_user(scope):
            remedy = "To let others in, start it with a token: BARCA_SERVE_TOKEN or --token-file."
            return refusal(403, UsageError("this server serves only the user who runs it", remedy))
        given = headers.get("authorization", "")
        is_reader = bool(settings.read_token) and _has_token(given, settings.read_token)
        scope.setdefault("state", {})["read_only"] = is_reader or settings.read_only
        if is_reader and scope["method"] not in ("GET", "HEAD"):
            return refusal(
                403, UsageError("this token is read-only", "Use the server's other token.")
            )
        if settings.token and not is_reader and not _has_token(given, settings.token):
            if path == "/health":
                return Reply({"status": "ok"}, 200, _CHALLENGE)  # A probe learns that it is up.
            if not (is_page(path) and scope["method"] in ("GET", "HEAD")):
                remedy = "Send the header `Authorization: Bearer TOKEN`."
                error = UsageError("the token is missing or wrong", remedy)
                return refusal(401, error, _CHALLENGE)
        if settings.read_only and scope["method"] not in ("GET", "HEAD"):
            return refusal(
                403, UsageError("the server is read-only", "Start it without --read-only.")
            )
        length = headers.get("content-length", "")
        return _too_large() if length.isdecimal() and float(length) > _READ_AT_MOST else None


def _has_token(header: str, token: str) -> bool:
    scheme, _, given = header.partition(" ")
    return (
        hmac.compare_digest(given.strip().encode(), token.encode()) and scheme.lower() == "bearer"
    )


def _is_from_own_user(scope: Scope) -> bool:
    """Root counts too, since it could become that user."""
    client, server = scope["client"], scope["server"]  # None once the connection is gone.
    return bool(client and server) and user_of(Address(*client), Address(*server)) in (
        os.geteuid(),
        0,
    )


def is_page(path: str) -> bool:
    """The UI's own files hold no data, and have to load before it can ask for the token."""
    return path in ("/", "/ui") or (path.startswith("/ui/") and not path.startswith("/ui/api"))


def _too_large() -> Reply:
    remedy = "Send less: select partition keys as FIRST..LAST, or split the request."
    return refusal(413, UsageError("the request's body is over 1 MB", remedy))
