"""Makes the engine's request of a client's."""

import os
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from barca.errors import UsageError, unknown
from barca.runs import Request
from barca_serve.errors import Conflict
from barca_serve.schedules import tick_timeout
from barca_serve.service import Service
from barca_serve.state import BY_API
from barca_views import Document
from barca_views.history import UNFINISHED

Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
Key = str | int
Keys = dict[str, Key | list[Key]]  # By dimension.
Partition = str | Keys | list[str | Keys] | None


class RunRequest(BaseModel):
    """The arguments of `barca get` and `barca run`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    command: Literal["get", "run"] = "get"
    targets: list[Name] = Field([], description="For `get`, none means every asset and sensor.")
    files: list[Name] = Field([], description="Served files or folders to narrow the project to.")
    refresh: list[Name] = []
    refresh_all: bool = False
    cascade: bool = True
    partition: Partition = Field(None, description="In a list, each object is one more selection.")
    failed: bool = Field(False, description="Only the keys whose last attempt failed.")
    batch: Key | list[Key] | dict[str, Key] | None = Field(
        None, description='In place of `batch=`: "none", "all" or a number, for all or by node.'
    )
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


def new_request(service: Service, body: RunRequest) -> Request:
    options = body.model_dump(
        exclude={"command", "targets", "files", "agent"}, exclude_defaults=True
    )
    if body.files:
        options["paths"] = served_paths(service, body.files)
    return kept_for_retry(body.command, body.targets, options)


def kept_for_retry(command: str, targets: Sequence[str], options: Document) -> Request:
    """`options` has `values`, and fields of a `Request`."""
    detail = {"request": dict(options), "values": options.pop("values", False)}
    return Request(command, targets, triggered_by=BY_API, detail=detail, **options)


def served_paths(service: Service, names: Sequence[str]) -> list[str]:
    """The served files at or under these paths. Nothing else on the machine may be loaded."""
    served, found = service.source.load().origin.files if names else [], []
    for name in names:
        path = os.path.normpath(name)
        if not (
            files := [file for file in served if path in (file, ".") or file.startswith(f"{path}/")]
        ):
            raise unknown("pipeline file", name, served)
        found += files
    return [os.path.join(service.kernel.config.root, file) for file in dict.fromkeys(found)]


def retry_request(service: Service, run_id: str | None, again: bool = False) -> Request:
    """By default, of the latest run that is left undone."""
    kernel = service.kernel
    if run_id and service.runner.record(run_id).status in UNFINISHED:
        raise Conflict(f"run {run_id} has not ended", "Wait for it, or cancel it first.")
    request = kernel.control.retry_request(run_id, again)
    if request.paths:  # A run of the command line may have named any file on the machine.
        served = kernel.source_files(service.settings.paths)
        for file in sorted(set(kernel.source_files(request.paths)).difference(served)):
            raise UsageError(f"{file} is not served here", "Use `barca retry` on that machine.")
    earlier = service.runner.record(run_id or request.retry_of).detail
    detail = {name: earlier[name] for name in ("request", "values") if name in earlier}
    if request.retry_of:
        detail["retry_of"] = request.retry_of
    if request.is_tick and (node := service.source.load().nodes.get(request.targets[0])):
        detail["timeout_seconds"] = tick_timeout(node)
    return request._replace(triggered_by=BY_API, detail=detail)
