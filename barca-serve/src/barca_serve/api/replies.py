"""JSON replies, errors as the command line's envelope, and event streams."""

from __future__ import annotations

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import anyio
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from barca.errors import BarcaError, NotFound, UsageError
from barca_serve.errors import Conflict, QueueFull, as_barca_error
from barca_serve.service import Service
from barca_views import Document

_STATUSES = {NotFound: 404, Conflict: 409, QueueFull: 429, UsageError: 400}
_SEE_DOCUMENT = "GET /openapi.json describes the routes."
_HEARTBEAT = 15  # Seconds. Proxies close a connection that stays silent.


class Envelope(BaseModel):
    error: str
    code: int
    kind: str
    remediation: str


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        """In ASCII, since users' text may hold what UTF-8 cannot."""
        return json.dumps(content, allow_nan=False).encode()


class Stream(StreamingResponse):
    media_type = "text/event-stream"


def refusal(status: int, error: BarcaError, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply(error.envelope, status, headers)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(Exception)
    @app.exception_handler(BarcaError)
    async def failed(_: Request, error: Exception) -> Reply:
        status = next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 500)
        return refusal(status, as_barca_error(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Reply:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]]
        return refusal(400, UsageError("; ".join(problems)[:1000], _SEE_DOCUMENT))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Reply:
        problem = f"{request.method} {request.scope['path'][:200]}: {error.detail}"
        return refusal(error.status_code, UsageError(problem, _SEE_DOCUMENT), error.headers)


def stream(
    service: Service, read: Callable[[], Awaitable[list[tuple[int, Document]] | None]]
) -> Stream:
    """Server-sent events. `read` gives the next numbered events, if any, or None at the end."""

    async def chunks() -> AsyncIterator[str]:
        spoke, closing = -float(_HEARTBEAT), False
        while (events := await read()) is not None:
            if events or time.monotonic() - spoke > _HEARTBEAT:
                spoke = time.monotonic()
                yield "".join(f"id: {n}\ndata: {json.dumps(e)}\n\n" for n, e in events) or ":\n\n"
            if not events:
                if closing:
                    return
                closing = service.is_closing
                await anyio.sleep(0.05)

    return Stream(chunks(), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
