"""The routes that start, show and stop runs."""

import os
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from anyio import to_thread
from fastapi import FastAPI, Query, Response
from fastapi.responses import FileResponse
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from barca.errors import BarcaError, NotFound, UsageError, unknown
from barca.records import RunFilter, RunStatus
from barca.runs import Request
from barca_serve.api.project import LastEventId
from barca_serve.api.replies import Reply, Stream, stream
from barca_serve.archive import POLL, RunSummary, named_ids
from barca_serve.errors import Conflict
from barca_serve.follower import Follower
from barca_serve.schedules import tick_timeout
from barca_serve.service import Service
from barca_serve.state import BY_API
from barca_views import Document, history

Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Query(ge=0, le=10**9)]
Key = str | int
Partition = str | list[str] | dict[str, Key | list[Key]] | None
Status = Literal["pending", "running", "success", "failed", "error", "cancelled", "interrupted"]
Command = Literal["get", "run", "tick", "poll", "pin", "unpin", "accept", "forget"]
_NOT_IDLE = [command for command in get_args(Command) if command != POLL]
SHOWN_LINES = 1000
_BRIEF_STATUS = {"success": "complete", "error": "failed", "interrupted": "failed"}


class RunRequest(BaseModel):
    """The arguments of `barca get` and `barca run`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    command: Literal["get", "run"] = "get"
    targets: list[Name] = Field([], description="For `get`, none means every asset and sensor.")
    files: list[Name] = Field([], description="Served pipeline files to narrow the project to.")
    refresh: list[Name] = []
    refresh_all: bool = False
    cascade: bool = True
    partition: Partition = None
    params: dict[str, Any] | list[str] = Field(
        {}, description='Values by `name` or `node.name`, or texts such as "lr=0.5".'
    )
    defer: str = Field("", description="The environment whose results stand in for missing ones.")
    skip_blocked: bool = Field(
        False, description="Run what can run, although a `Manual` node has no result."
    )
    dry_run: bool = False
    values: bool = Field(False, description="Put values in the outcome, in place of pointers.")
    agent: bool = Field(False, description="Has no effect: progress is in the run's events.")


class Started(BaseModel):
    run_id: str
    status: Status
    position: int | None = Field(description="Its place in the queue, if it has to wait.")


def add_routes(app: FastAPI, service: Service) -> None:
    _add_starting(app, service)
    _add_reading(app, service)


def _add_starting(app: FastAPI, service: Service) -> None:
    runner = service.runner

    def start(status: int, command: str, targets: list[str], **asked: Any) -> Reply:
        """`asked` has `values`, and fields of a `Request`. The run keeps it, for a retry."""
        detail = {"request": dict(asked), "values": asked.pop("values", False)}
        return accept(
            status, Request(command, targets, triggered_by=BY_API, detail=detail, **asked)
        )

    def accept(status: int, request: Request) -> Reply:
        run = runner.accept(request)
        position = runner.position(run)
        state = "pending" if position else "running"
        return Reply({"run_id": run.id, "status": state, "position": position}, status)

    @app.post("/runs", status_code=202, response_model=Started)
    def start_run(body: RunRequest) -> Reply:
        """Check a request and queue it. An accepted run survives a restart."""
        options = body.model_dump(
            exclude={"command", "targets", "files", "agent"}, exclude_defaults=True
        )
        served = service.source.load().origin.files if body.files else []
        for file in body.files:  # Nothing else on the machine may be loaded.
            if os.path.normpath(file) not in served:
                raise unknown("pipeline file", file, served)
            path = os.path.join(service.kernel.config.root, os.path.normpath(file))
            options.setdefault("paths", []).append(path)
        return start(202, command=body.command, targets=body.targets, **options)

    @app.post("/runs/{id}/retry", status_code=202, response_model=Started)
    def retry_run(
        id: str,
        again: Annotated[
            bool, Query(description="Repeat all of it. For a tick, tick now.")
        ] = False,
    ) -> Reply:
        """Start a run of what an earlier one left undone. A tick keeps its schedule's timeout."""
        if (record := runner.record(id)).status in history.UNFINISHED:
            raise Conflict(f"run {id} has not ended", "Wait for it, or cancel it first.")
        request = service.kernel.control.retry_request(id, again)
        _require_served(service, request.paths)
        detail = {
            name: record.detail[name] for name in ("request", "values") if name in record.detail
        }
        if request.retry_of:
            detail["retry_of"] = request.retry_of
        if request.is_tick and (node := service.source.load().nodes.get(request.targets[0])):
            detail["timeout_seconds"] = tick_timeout(node)
        return accept(202, request._replace(triggered_by=BY_API, detail=detail))

    @app.post("/get/{target:path}", response_model=Started)
    def get_target(target: str) -> Reply:
        """Bring one asset or sensor up to date, even if it is Manual."""
        return start(200, command="get", targets=[target], unpin=True)

    @app.post("/run/{target:path}", response_model=Started)
    def run_target(target: str) -> Reply:
        """Run one task."""
        return start(200, command="run", targets=[target])

    @app.post("/run", response_model=Started)
    def get_everything() -> Reply:
        """Bring every asset and sensor up to date."""
        return start(200, command="get", targets=[])

    @app.delete("/runs/{id}")
    def cancel_run(id: str) -> Reply:
        """Cancel a run of this server. The steps that finished are kept."""
        runner.cancel(id).done.wait(10)
        return Reply({"run_id": id, "status": runner.status(id)})


def _require_served(service: Service, paths: Sequence[str]) -> None:
    """A run of the command line may have named any file on the machine."""
    if paths:
        served = service.kernel.source_files(service.settings.paths)
        for file in sorted(set(service.kernel.source_files(paths)).difference(served)):
            raise UsageError(f"{file} is not served here", "Use `barca retry` on the command line.")


def _add_reading(app: FastAPI, service: Service) -> None:
    runner, kernel = service.runner, service.kernel

    @app.get("/runs")
    def list_runs(
        limit: Annotated[int, Query(ge=0, le=10_000)] = 100,
        offset: Count = 0,
        status: Annotated[list[Status] | None, Query(max_length=10)] = None,
        command: Command | None = None,
        triggered_by: Name | None = None,
        target: Annotated[Name | None, Query(description="The one node that it named.")] = None,
        search: Annotated[Name | None, Query(description="In a target or a failure.")] = None,
        since: AwareDatetime | None = None,
        idle: Annotated[bool, Query(description="Include ticks that only polled.")] = True,
    ) -> Reply:
        """Runs, newest first, whoever started them."""
        matching = RunFilter(
            status=status,
            command=[command] if command else None if idle else _NOT_IDLE,
            triggered_by=[triggered_by] if triggered_by else None,
            job=[target, *_ids(service, target)] if target else None,
            since=since.timestamp() if since else None,
            text=search,
        )
        found = history.history(kernel.reader, limit, offset, matching)
        if not (idle or command):
            found["idle"] = kernel.reader.count_runs(matching._replace(command=[POLL]))
        runs = [{"id": run["run_id"], **_with_zones(run)} for run in found["runs"]]
        return Reply({**found, "runs": runs})

    @app.get("/runs/{id}")
    def show_run(id: str, limit: Count = 1000, all: bool = False) -> Reply:
        """A run, its executed steps and its first log lines; once it has ended, its outcome."""
        if run := runner.live.get(id):
            run.wait_if_new()
        record, ledger = runner.record(id), kernel.reader
        if record.status in history.UNFINISHED:
            summary = RunSummary(
                [{"id": n, "status": record.status} for n in named_ids(record)], {}
            )
        else:
            summary = runner.archive.summary(record)
        steps = ledger.steps_of_run(id, None if all else limit + 1)
        shown = steps if all else steps[:limit]
        return Reply(
            {
                **_with_zones(history.run_entry(record)),
                "targets": summary.targets,
                "outcome": summary.outcome or None,
                "steps": list(map(history.step_entry, shown)),
                "steps_page": {"truncated": len(shown) < len(steps)},
                "logs": history.log_lines(ledger.logs(id, limit=100))[:SHOWN_LINES],
            }
        )

    @app.get("/status/{id}")
    def run_status(id: str) -> Reply:
        """A run in brief, for the scripts that poll this after one of the short forms."""
        record = runner.record(id)
        status, started = record.status, record.started
        elapsed = None if status in history.UNFINISHED else record.elapsed
        outcome = runner.archive.summary(record).outcome if status == RunStatus.SUCCESS else None
        return Reply(
            {
                "handle": id,
                "status": _BRIEF_STATUS.get(status, status),
                "result": outcome,
                "error": record.error,
                "started_at": started,
                "finished_at": None if elapsed is None else started + elapsed,
            }
        )

    @app.get("/events/{id}", response_class=Stream, status_code=200)
    @app.get("/runs/{id}/events", response_class=Stream, status_code=200)
    def run_events(id: str, last_event_id: LastEventId = None) -> Stream:
        """`run_started`, then `log` and `step_finished`, and last `run_finished`."""
        runner.record(id)
        follower = Follower(runner, id, -1 if last_event_id is None else last_event_id)
        return stream(service, lambda: to_thread.run_sync(follower.read))

    @app.get("/runs/{id}/logs")
    def run_logs(
        id: str,
        step: str | None = None,
        stream: Literal["stdout", "stderr"] | None = None,
        after: Annotated[int, Query(ge=-1, le=10**15, description="An earlier `cursor`.")] = -1,
    ) -> Reply:
        """What the run's steps have printed so far."""
        status = runner.record(id).status
        blocks = kernel.reader.logs(id, after)
        lines, cursor = (
            history.log_lines(blocks, step, stream),
            blocks[-1].seq if blocks else after,
        )
        drafts = history.log_lines(history.drafts(kernel.reader, id), step, stream)
        found = {"logs": lines, "drafts": drafts, "cursor": cursor}
        return Reply({"run_id": id, "status": status, **found})

    @app.get("/runs/{id}/output", response_class=Response)
    def run_output(id: str, target: str | None = None, partition: str = "") -> Response:
        """The stored bytes of the result that the run had of a node: by default, its last target."""
        if (record := runner.record(id)).status in history.UNFINISHED:
            raise Conflict(f"run {id} has not finished", "Ask again when it has.")
        result = runner.archive.output(record, target, partition)
        kind = "application/json" if result.blob.format == "json" else "application/octet-stream"
        headers = {"X-Barca-Format": result.blob.format}
        if result.blob.data is not None:
            return Response(bytes(result.blob.data), media_type=kind, headers=headers)
        try:
            return FileResponse(kernel.path_of(result), media_type=kind, headers=headers)
        except BarcaError as error:
            raise NotFound(error.error, error.remediation) from None


def _with_zones(entry: Document) -> Document:
    """A run as `barca history` lists it, but with RFC 3339 times, which say that they are UTC."""
    for name in ("started_at", "finished_at"):
        entry[name] = entry[name] and entry[name].replace(" ", "T") + "Z"
    return entry


def _ids(service: Service, name: str) -> list[str]:
    return [id for id, node in service.source.graph.nodes.items() if node.name == name][:100]
