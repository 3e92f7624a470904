"""The routes that compare, pin, accept and forget a node's results, and that show limits."""

from typing import Annotated, Any

from fastapi import FastAPI, Query
from pydantic import BaseModel, ConfigDict, Field

from barca.errors import UsageError
from barca_serve.api.replies import Reply
from barca_serve.api.requests import Name, Partition
from barca_serve.service import Service
from barca_serve.state import BY_API
from barca_views import Document
from barca_views.limits import limits


class Change(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    partition: Partition = None
    reason: str = Field(default="", description="Kept in history, and shown in the node's state.")
    dry_run: bool = False


class Pin(Change):
    at: Name | None = Field(
        default=None, description="A run's id. By default, the results that it has now."
    )


class Accept(Change):
    from_id: Name | None = Field(
        default=None, description="The id that it had before a move or a rename."
    )


class Forget(Change):
    yes: bool = Field(False, description="It has to be true, unless this is a dry run.")


class Changed(BaseModel):
    model_config = ConfigDict(extra="allow")

    command: str
    id: str
    dry_run: bool
    run_id: str | None = Field(description="Of its record in history.")
    reason: str | None
    steps: int = Field(description="How many keys it concerns; 1 for an unpartitioned node.")
    keys: list[str] = Field(description="The first of those.")
    warnings: list[dict[str, str]]


def add_routes(app: FastAPI, service: Service) -> None:
    kernel, load = service.kernel, service.source.load

    def options(body: Change) -> dict[str, Any]:
        return {**body.model_dump(exclude={"yes"}), "triggered_by": BY_API}

    def announced(done: Document) -> Reply:
        if done["run_id"]:
            service.feed.publish(
                "run_finished", run_id=done["run_id"], status="success", idle=False
            )
        return Reply(done)

    @app.get("/nodes/{target:path}/parameters")
    def parameters(target: str) -> Reply:
        """The `name`, `type`, `choices` and `default` of each parameter that a run may set."""
        return Reply(kernel.control.parameters(load(), target))

    @app.get("/nodes/{target:path}/compare")
    def compare(
        target: str,
        partition: Annotated[list[Name] | None, Query(description="As `--partition`.")] = None,
        limit: Annotated[int, Query(ge=0, le=10_000)] = 100,
    ) -> Reply:
        """Its results, newest first, with their parameters, notes, small values and differences."""
        return Reply(kernel.control.compare(load(), target, partition, limit))

    @app.post("/nodes/{target:path}/pin", response_model=Changed)
    def pin(target: str, body: Pin | None = None) -> Reply:
        """Roll an asset back to what a run had, with its outputs and sinks, and hold it there."""
        return announced(kernel.control.pin(load(), target, **options(body or Pin())))

    @app.post("/nodes/{target:path}/unpin", response_model=Changed)
    def unpin(target: str, body: Change | None = None) -> Reply:
        """Lift a pin."""
        return announced(kernel.control.unpin(load(), target, **options(body or Change())))

    @app.post("/nodes/{target:path}/accept", response_model=Changed)
    def accept(target: str, body: Accept | None = None) -> Reply:
        """Keep a node's results through a harmless edit, a move or a rename."""
        return announced(kernel.control.accept(load(), target, **options(body or Accept())))

    @app.post("/nodes/{target:path}/forget", response_model=Changed)
    def forget(target: str, body: Forget | None = None) -> Reply:
        """Drop all of a node's results, or those of some keys."""
        if not (body and (body.yes or body.dry_run)):
            remedy = 'Send {"yes": true}, or {"dry_run": true} to see what would go.'
            raise UsageError("forgetting cannot be undone", remedy)
        return announced(kernel.control.forget(load(), target, **options(body)))

    @app.get("/limits")
    def list_limits() -> Reply:
        """Each limit's `places`, its `holders`, and who is `waiting`, in the order of their turns."""
        return Reply(limits(kernel))
