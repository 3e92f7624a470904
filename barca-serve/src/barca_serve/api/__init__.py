"""The HTTP API."""

from __future__ import annotations

from fastapi import Depends, FastAPI

import barca
from barca_serve import ui
from barca_serve.api import cli, control, project, replies, runs
from barca_serve.api.guard import Guard
from barca_serve.api.options import refuse_unknown_options
from barca_serve.service import Service


def create_app(service: Service, own_user_only: bool = False) -> FastAPI:
    app = FastAPI(
        title="Barca",
        version=barca.__version__,
        default_response_class=replies.Reply,
        dependencies=[Depends(refuse_unknown_options)],
        responses={"4XX": {"model": replies.Envelope, "description": "The request was refused"}},
        # The documentation pages would load scripts from another site, and a redirect that adds
        # a slash would lose a proxy's prefix.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.service = service
    replies.explain_errors(app)
    runs.add_routes(app, service)
    project.add_routes(app, service)
    control.add_routes(app, service)
    cli.add_routes(app, service)
    ui.mount(app, service.kernel)
    app.add_middleware(Guard, settings=service.settings, own_user_only=own_user_only)
    return app
