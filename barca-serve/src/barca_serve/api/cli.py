"""The routes behind `--server`. Each gives what the command would have found by itself.

They are no public API: the command line checks that the server is of its own version.
"""

import time
from typing import Annotated, Literal

import anyio
from fastapi import APIRouter, FastAPI, Query
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, ValidationError

from barca import keys
from barca.errors import UsageError
from barca.model import Graph
from barca.records import LogBlock, RunRecord
from barca_serve.api.replies import Reply
from barca_serve.api.requests import Name, RunRequest, new_request, retry_request, served_paths
from barca_serve.follower import read_page, step_finished
from barca_serve.service import Service
from barca_views import Document, history, inquiries
from barca_views.endings import ending, ending_of_record
from barca_views.nodes import list_of
from barca_views.outcome import Output, Printout, Show, outcome

Names = Annotated[list[Name] | None, Query()]
Limit = Annotated[int | None, Query(ge=0, lt=10**15)]
Cursor = Annotated[int, Query(ge=-1, le=10**15)]
_LONGEST_WAIT = 0.2  # Seconds. It is also how often a terminal's line of progress is drawn.


class Retry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    run: Name | None
    dry_run: bool


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")

    request: RunRequest = RunRequest.model_construct()
    retry: Retry | None = None
    distrusted: dict[str, str] = {}  # As in a `Request`.
    printout: tuple[Output, Show, bool]  # The fields of a `Printout`.


def add_routes(app: FastAPI, service: Service) -> None:
    router = APIRouter(prefix="/cli", include_in_schema=False)
    _add_looking(router, service)
    _add_running(router, service)
    app.include_router(router)


def _not_loaded(graph: Graph) -> Document:
    return {"not_loaded": [error["error"] for error in graph.origin.errors]}


def _add_looking(router: APIRouter, service: Service) -> None:
    kernel = service.kernel

    def graph_of(files: list[str] | None) -> Graph:
        return kernel.graph(served_paths(service, files)) if files else service.source.load()

    @router.get("/status")
    def status(targets: Names = None, files: Names = None) -> Reply:
        graph = graph_of(files)
        return Reply({**service.status(graph, targets or ()), **_not_loaded(graph)})

    @router.get("/at")
    def recall(run: str, order: str) -> Reply:
        """`get --at`, which runs nothing. `order` is an `Order`, as JSON."""
        try:
            asked = Order.model_validate_json(order)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None
        body, printout = asked.request, Printout(*asked.printout)
        request = new_request(service, body)._replace(at=run, graph=graph_of(body.files))
        report = kernel.execute(request)
        shown = outcome(kernel, report, printout.output)
        return Reply({"outcome": shown, "ending": ending(kernel, report, printout)})

    @router.get("/list")
    def listing(files: Names = None, groups: bool = False, inactive: bool = False) -> Reply:
        graph = graph_of(files)
        return Reply({**list_of(kernel, graph, groups, inactive), **_not_loaded(graph)})

    @router.get("/history")
    def past(
        run: Name | None = None,
        limit: Limit = None,
        status: Names = None,
        target: Name | None = None,
        triggered_by: Names = None,
        since: Name | None = None,
    ) -> Reply:
        if run:
            return Reply(history.run_detail(kernel.reader, run, limit))
        return Reply(inquiries.past_runs(kernel, limit, status, target, triggered_by, since))

    @router.get("/logs")
    def logs(
        run: Name | None = None,
        follow: bool = False,
        after: Annotated[int | None, Query(ge=-1, le=10**15)] = None,
        step: Name | None = None,
        stream: Literal["stdout", "stderr"] | None = None,
    ) -> Reply:
        return Reply(inquiries.logs_of(kernel.reader, run, follow, after, step, stream))


def _add_running(router: APIRouter, service: Service) -> None:
    runner = service.runner

    @router.post("/runs")
    def start(order: Order) -> Reply:
        if retry := order.retry:
            request = retry_request(service, retry.run)._replace(dry_run=retry.dry_run)
        else:
            request = new_request(service, order.request)
        graph = service.kernel.graph(request.paths) if request.paths else service.source.load()
        if graph.origin.errors and not request.targets:  # Success would say that all is up to date.
            first = graph.origin.errors[0]
            place = {name: first[name] for name in ("file", "line") if name in first}
            raise UsageError(str(first["error"]), str(first["remediation"]), **place)
        note = inquiries.retry_note(request) if retry and not retry.run else None
        detail = {**request.detail, "printout": list(order.printout)}
        request = request._replace(detail=detail, distrusted=order.distrusted)
        run = runner.accept(request._replace(all_causes=request.dry_run))
        started = {"run_id": run.id, "position": runner.position(run), "note": note}
        return Reply({**started, **_not_loaded(graph)})

    @router.get("/runs/{id}")
    async def follow(id: str, after: Cursor = -1) -> Reply:
        """What is new since an earlier `cursor`. The last answer has `ending` and `outcome`."""
        deadline = time.monotonic() + _LONGEST_WAIT
        while not (news := await anyio.to_thread.run_sync(_news, service, id, after))["events"]:
            if "ending" in news or time.monotonic() >= deadline:
                break
            is_ours = id in runner.live
            while (id in runner.live) == is_ours and time.monotonic() < deadline:
                await anyio.sleep(0.005)
        return Reply(news)


def _news(service: Service, run_id: str, after: int) -> Document:
    runner, ledger = service.runner, service.kernel.reader
    record = runner.record(run_id)  # First: if it has ended, all else is there to be read.
    page = read_page(ledger, run_id, after)
    events: list[Document] = []
    for found in page.records:
        events += _lines("log", found) if isinstance(found, LogBlock) else [step_finished(found)]
    news = {
        "events": events,
        "cursor": page.cursor,
        "cached": record.steps_cached or 0,
        "total": record.steps_total or 0,
        "going_on": _going_on(record, history.drafts(ledger, run_id)),
    }
    if page.has_more or record.status in history.UNFINISHED:
        return news
    summary = runner.archive.summary(record)
    last_words = summary.ending or ending_of_record(record)
    ended = {"command": record.command, "outcome": summary.outcome, "ending": last_words}
    return {**news, "going_on": [], **ended}


def _lines(type: str, block: LogBlock) -> list[Document]:
    about = {"type": type, "node_id": block.node, "key": keys.label(block.key)}
    return [{**about, "line": line} for line in block.text.split("\n")]


def _going_on(record: RunRecord, drafts: list[LogBlock]) -> list[Document]:
    """The events that would have told of the steps that are running now."""
    events: list[Document] = []
    for step in record.in_progress:
        about = {"node_id": step.node, "key": keys.label(step.key)}
        events.append({"type": "step_started", **about})
        if step.done is not None:
            events.append(
                {"type": "step_progress", **about, "done": step.done, "total": step.total}
            )
    return events + [event for draft in drafts for event in _lines("log_draft", draft)]
