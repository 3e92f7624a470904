"""The routes that start, show and stop runs."""

from typing import Annotated, Literal, get_args

from anyio import to_thread
from fastapi import FastAPI, Query, Response
from fastapi.responses import FileResponse
from pydantic import AwareDatetime, BaseModel, Field

from barca.errors import BarcaError, NotFound
from barca.records import RunFilter, RunStatus
from barca.runs import Request
from barca_serve.api.project import LastEventId
from barca_serve.api.replies import Reply, Stream, stream
from barca_serve.api.requests import Name, RunRequest, kept_for_retry, new_request, retry_request
from barca_serve.archive import POLL, RunSummary, named_ids
from barca_serve.errors import Conflict
from barca_serve.follower import Follower
from barca_serve.service import Service
from barca_views import Document, history
from barca_views.inquiries import log_page

Count = Annotated[int, Query(ge=0, le=10**9)]
Status = Literal["pending", "running", "success", "failed", "error", "cancelled", "interrupted"]
Command = Literal["get", "run", "tick", "poll", "pin", "unpin", "accept", "forget"]
_NOT_IDLE = [command for command in get_args(Command) if command != POLL]
SHOWN_LINES = 1000
_BRIEF_STATUS = {"success": "complete", "error": "failed", "interrupted": "failed"}


class Started(BaseModel):
    run_id: str
    status: Status
    position: int | None = Field(description="Its place in the queue, if it has to wait.")


def add_routes(app: FastAPI, service: Service) -> None:
    _add_starting(app, service)
    _add_reading(app, service)


def _add_starting(app: FastAPI, service: Service) -> None:
    runner = service.runner

    def start(command: str, targets: list[str], unpin: bool = False) -> Reply:
        return accept(200, kept_for_retry(command, targets, {"unpin": True} if unpin else {}))

    def accept(status: int, request: Request) -> Reply:
        run = runner.accept(request)
        position = runner.position(run)
        state = "pending" if position else "running"
        return Reply({"run_id": run.id, "status": state, "position": position}, status)

    @app.post("/runs", status_code=202, response_model=Started)
    def start_run(body: RunRequest) -> Reply:
        """Check a request and queue it. An accepted run survives a restart."""
        return accept(202, new_request(service, body))

    @app.post("/runs/{id}/retry", status_code=202, response_model=Started)
    def retry_run(
        id: str,
        again: Annotated[
            bool, Query(description="Repeat all of it. For a tick, tick now.")
        ] = False,
    ) -> Reply:
        """Start a run of what an earlier one left undone. A tick keeps its schedule's timeout."""
        return accept(202, retry_request(service, id, again))

    @app.post("/get/{target:path}", response_model=Started)
    def get_target(target: str) -> Reply:
        """Bring one asset or sensor up to date, even if it is Manual."""
        return start(command="get", targets=[target], unpin=True)

    @app.post("/run/{target:path}", response_model=Started)
    def run_target(target: str) -> Reply:
        """Run one task."""
        return start(command="run", targets=[target])

    @app.post("/run", response_model=Started)
    def get_everything() -> Reply:
        """Bring every asset and sensor up to date."""
        return start(command="get", targets=[])

    @app.delete("/runs/{id}")
    def cancel_run(id: str) -> Reply:
        """Cancel a run of this server. The steps that finished are kept."""
        runner.cancel(id).done.wait(10)
        return Reply({"run_id": id, "status": runner.status(id)})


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
        if is_running := record.status in history.UNFINISHED:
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
                "progress": run.pace.as_json() if run and run.pace and is_running else None,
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
        return Reply(log_page(kernel.reader, runner.record(id), after, step, stream))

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
