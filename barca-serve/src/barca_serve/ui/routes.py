"""The UI's addresses. Node ids hold slashes, so they travel in the query."""

import json
from pathlib import Path
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from barca import Kernel
from barca_serve.service import Service
from barca_serve.ui import graph, node, partitions, timeline
from barca_views import Document

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # Ask each time, so that an upgrade never mixes two versions.
}
Count = Annotated[int, Query(ge=0, le=10**9)]
Digest = Annotated[str, Query(pattern="^[0-9a-f]*$")]


def _json(document: Document) -> Response:
    """Escaped to ASCII, since users' text may hold lone surrogates."""
    text = json.dumps(document, separators=(",", ":"))
    return Response(text, media_type="application/json", headers=HEADERS)


def routes(kernel: Kernel, service: Service) -> APIRouter:
    router = APIRouter(prefix="/ui", include_in_schema=False)
    files = StaticFiles(directory=Path(__file__).with_name("static"))
    load = service.source.load
    # A preview waits for a free worker. Waiting ones must not use up the server's threads.
    previews = CapacityLimiter(2)

    def mark_running(nodes: list[Document]) -> None:
        running = service.runner.running_nodes()
        for entry in nodes:
            if entry["id"] in running:
                entry["state"] = "running"

    @router.get("")
    def add_slash() -> Response:
        return RedirectResponse("ui/")  # Relative, to keep a proxy's path prefix.

    @router.get("/api/project")
    def get_project() -> Response:
        name, settings = Path(kernel.config.root).name, service.settings
        return _json({"name": name, "env": kernel.config.env, "read_only": settings.read_only})

    @router.get("/api/graph")
    def get_graph(focus: str = "", depth: Count = 0) -> Response:
        found = graph.drawing(kernel, load(), focus, depth)
        mark_running(found["nodes"])
        return _json(found)

    @router.get("/api/nodes")
    def get_nodes() -> Response:
        found = graph.catalog(kernel, load(), is_whole=not service.source.paths)
        mark_running(found["nodes"])
        return _json(found)

    @router.get("/api/node")
    def get_node(id: str, results: Annotated[int, Query(ge=1, le=10_000)] = 50) -> Response:
        found = node.detail(kernel, load(), id, results)
        mark_running([found])
        return _json(found)

    @router.get("/api/changes")
    def get_changes(id: str, definition: Count = 0) -> Response:
        return _json(node.changes(kernel, load(), id, definition))

    @router.get("/api/preview")
    async def get_preview(id: str, run_hash: Digest = "", content_hash: Digest = "") -> Response:
        def preview() -> Response:
            return _json(node.preview(kernel, load(), id, run_hash, content_hash))

        return await to_thread.run_sync(preview, limiter=previews)

    @router.get("/api/partitions")
    def get_partitions(id: str, state: str = "", search: str = "", offset: Count = 0) -> Response:
        return _json(partitions.grid(kernel, load(), id, state, search, offset))

    @router.get("/api/timeline")
    def get_timeline(run: Annotated[str, Query(min_length=1)]) -> Response:
        return _json(timeline.timeline(service.runner, run))

    # A route and not a mount, which would miss when a proxy has stripped the root path.
    @router.api_route("/{path:path}", methods=["GET", "HEAD"])
    async def get_file(path: str, request: Request) -> Response:
        if "\0" in path:  # Older versions of Starlette would fail on it.
            raise HTTPException(404)
        response = await files.get_response(path or "index.html", request.scope)
        response.headers.update(HEADERS)
        return response

    return router
