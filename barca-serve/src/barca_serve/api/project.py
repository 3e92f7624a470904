"""The routes for the server as a whole: health, state, schedules, metrics and events."""

from typing import Annotated

from fastapi import FastAPI, Header, Query, Response
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import AwareDatetime

from barca.errors import UsageError
from barca_serve.api.replies import Reply, Stream, stream
from barca_serve.service import Service
from barca_views import Document
from barca_views.nodes import list_of

LastEventId = Annotated[int | None, Header(description="Go on after the event with this id.")]


def add_routes(app: FastAPI, service: Service) -> None:
    scheduler = service.scheduler

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("ui/")

    @app.get("/health")
    async def health() -> Reply:
        """Whether the server is up, and the errors in the project's files."""
        return Reply(service.health())

    @app.get("/state")
    def state() -> Reply:
        """Each node as in `barca status`, with its next tick and the run that is computing it."""
        return Reply(service.state())

    @app.get("/groups")
    def groups() -> Reply:
        """The groups that the project declares."""
        return Reply(list_of(service.kernel, service.source.load(), groups=True)["groups"])

    @app.get("/schedule")
    def schedule() -> Reply:
        """The scheduled nodes. Times are seconds since 1970."""
        return Reply(scheduler.entries())

    @app.post("/schedule/{id:path}/pause")
    def pause(id: str, until: Annotated[AwareDatetime | None, Query()] = None) -> Reply:
        """Skip a node's ticks until it is resumed, or until a time."""
        if until and until.timestamp() <= service.kernel.clock():
            raise UsageError(f"{until.isoformat()} has passed", "Give a later `until`, or none.")
        return Reply(scheduler.pause(id, until.timestamp() if until else None))

    @app.post("/schedule/{id:path}/resume")
    def resume(id: str) -> Reply:
        """End a pause. The ticks that it skipped are not made up for."""
        return Reply(scheduler.resume(id))

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Prometheus metrics."""
        text = service.metrics.render(service.health(), scheduler.entries())
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    @app.get("/events", response_class=Stream, status_code=200)
    async def events(last_event_id: LastEventId = None) -> Stream:
        """What happens to runs, steps, schedules and the graph, from now on."""
        seen = service.feed.latest if last_event_id is None else last_event_id

        async def read() -> list[tuple[int, Document]]:
            nonlocal seen
            if found := service.feed.after(seen):
                seen = found[-1][0]
            return found

        return stream(service, read)
