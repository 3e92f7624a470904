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
from barca_serve.ui import graph, node, notes, outputs, partitions, timeline, timings
from barca_views import Document
from barca_views.history import run_entry

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # Ask each time, so that an upgrade never mixes two versions.
}
# The page that shows an HTML output. Its scripts run in an origin of their own, and load nothing.
SANDBOX = "sandbox.html"
SANDBOX_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'unsafe-inline'; img-src data: blob:; font-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'"
)
Count = Annotated[int, Query(ge=0, le=10**9)]
Name = Annotated[str, Query(min_length=1)]
Digest = Annotated[str, Query(pattern="^[0-9a-f]*$")]


def _json(document: Document) -> Response:
    """Escaped to ASCII, since users' text may hold lone surrogates."""
    text = json.dumps(document, separators=(",", ":"))
    return Response(text, media_type="application/json", headers=HEADERS)


def routes(kernel: Kernel, service: Service) -> APIRouter:
    router = APIRouter(prefix="/ui", include_in_schema=False)
    files = StaticFiles(directory=Path(__file__).with_name("static"))
    load = service.source.load
    # A preview needs a worker. Many must use up neither the spare ones nor the server's threads.
    previews = CapacityLimiter(2)

    @router.get("")
    def add_slash() -> Response:
        return RedirectResponse("ui/")  # Relative, to keep a proxy's path prefix.

    @router.get("/api/project")
    def get_project(request: Request) -> Response:
        name = Path(kernel.config.root).name
        return _json({**service.health(), "name": name, "read_only": request.state.read_only})

    @router.get("/api/graph")
    def get_graph(focus: str = "", depth: Count = 0, unfolded: str = "") -> Response:
        return _json(graph.drawing(service, load(), focus, depth, unfolded.split("\n")))

    @router.get("/api/nodes")
    def get_nodes() -> Response:
        return _json(graph.catalog(service, load()))

    @router.get("/api/node")
    def get_node(id: str, results: Annotated[int, Query(ge=1, le=10_000)] = 50) -> Response:
        return _json(node.detail(service, load(), id, results))

    @router.get("/api/changes")
    def get_changes(id: str, definition: Count = 0) -> Response:
        return _json(node.changes(service, load(), id, definition))

    @router.get("/api/parameters")
    def get_parameters(id: str) -> Response:
        return _json(node.parameters(kernel, load(), id))

    @router.get("/api/timings")
    def get_timings(id: str, steps: Annotated[int, Query(ge=1, le=10**6)] = 16_000) -> Response:
        return _json(timings.timings(kernel.reader, node.find(service, load(), id)[0], steps))

    @router.get("/api/notes")
    def get_notes(id: str) -> Response:
        return _json(notes.over_keys(kernel, load(), id))

    @router.get("/api/preview")
    async def get_preview(
        id: str, run_hash: Digest = "", content_hash: Digest = "", run_id: str = ""
    ) -> Response:
        def preview() -> Response:
            which = node.ResultName(run_hash, content_hash, run_id)
            return _json(node.preview(service, load(), id, which))

        return await to_thread.run_sync(preview, limiter=previews)

    @router.get("/api/comparison")
    async def get_comparison(id: str, results: str) -> Response:
        """`results` has a line for each, with the fields of a `ResultName` between spaces."""

        def compare() -> Response:
            names = [node.ResultName.parse(line) for line in results.split("\n")]
            return _json(node.comparison(service, load(), id, names))

        return await to_thread.run_sync(compare, limiter=previews)

    @router.get("/api/outputs")
    def get_outputs(
        id: str, run_hash: Digest, content_hash: Digest, run_id: str, name: str = ""
    ) -> Response:
        """Their list, or the bytes of the one that is named, which no browser is to open."""
        which = node.ResultName(run_hash, content_hash, run_id)
        result = node.result_named(service, load(), id, which)
        if not name:
            return _json(outputs.listing(kernel.artifacts, result))
        headers = {**HEADERS, "Content-Disposition": "attachment"}
        content = outputs.content(kernel.artifacts, result, name)
        return Response(content, media_type="application/octet-stream", headers=headers)

    @router.get("/api/partitions")
    def get_partitions(
        id: str,
        state: str = "",
        search: str = "",
        period: str = "",
        offset: Count = 0,
        back: Count = 0,
    ) -> Response:
        wanted = partitions.KeyFilter(state, search, period, offset)
        return _json(partitions.grid(kernel, load(), id, wanted, back))

    @router.get("/api/run")
    def get_run(run: Name) -> Response:
        return _json(run_entry(service.runner.record(run)))

    @router.get("/api/timeline")
    def get_timeline(run: Name) -> Response:
        return _json(timeline.timeline(service.runner, run))

    # A route and not a mount, which would miss when a proxy has stripped the root path.
    @router.api_route("/{path:path}", methods=["GET", "HEAD"])
    async def get_file(path: str, request: Request) -> Response:
        if "\0" in path:  # Older versions of Starlette would fail on it.
            raise HTTPException(404)
        response = await files.get_response(path or "index.html", request.scope)
        response.headers.update(HEADERS)
        if path == SANDBOX:
            response.headers["Content-Security-Policy"] = SANDBOX_POLICY
        return response

    return router
