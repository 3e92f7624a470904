"""Makes a project's `matplotlibrc` an input of each step that makes a figure, through any library."""

from __future__ import annotations

from functools import wraps
from types import ModuleType
from typing import Any

from barca import observe, reads
from barca_builtin.isolation.libraries import PLOT_SETTINGS


def adapt(module: ModuleType) -> None:
    initialize = module.Figure.__init__

    @wraps(initialize)
    def noting_settings(*arguments: Any, **options: Any) -> None:
        observe.read(reads.FILE, PLOT_SETTINGS)
        initialize(*arguments, **options)

    module.Figure.__init__ = noting_settings
