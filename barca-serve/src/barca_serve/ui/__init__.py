"""The web UI: static files under /ui/, and the data that they draw under /ui/api/."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca_serve.ui.routes import routes

if TYPE_CHECKING:
    from fastapi import FastAPI

    from barca import Kernel


def mount(app: FastAPI, kernel: Kernel) -> None:
    """Add the UI's routes to a server that has its `app.state.service`."""
    app.include_router(routes(kernel, app.state.service))
