"""Refuses the query parameters and bodies that a route would otherwise ignore."""

from fastapi import Request

from barca.errors import UsageError, did_you_mean
from barca_serve.api.guard import is_page

_NO_BODY = ("", "{}", "null")


async def refuse_unknown_options(request: Request) -> None:
    """A route that has a body checks its fields itself, with a model that forbids extras."""
    route = request.scope["route"]
    if is_page(route.path):  # Links to a page pick up parameters on their way.
        return
    known = [parameter.alias for parameter in route.dependant.query_params]
    for name in request.query_params:
        if name not in known:
            takes = f"takes {', '.join(known)}" if known else "takes none"
            raise UsageError(
                f"unknown query parameter '{name[:200]}'",
                f"{did_you_mean(name[:200], known)}This route {takes}.",
            )
    body = (await request.body()).decode(errors="replace")
    if not route.body_field and "".join(body.split()) not in _NO_BODY:
        raise UsageError(
            f"this route takes no body, and got {body[:200]}",
            "Send none. Options for a run go in the body of POST /runs.",
        )
