"""Makes matplotlib's settings an input of each step that makes a figure, through any library."""

from __future__ import annotations

from functools import wraps
from types import ModuleType
from typing import Any

from barca import reads
from barca_builtin.isolation.plot_settings import settings_files
from barca_builtin.runtime.observer import watching


def adapt(module: ModuleType) -> None:
    initialize = module.Figure.__init__

    @wraps(initialize)
    def noting_settings(*arguments: Any, **options: Any) -> None:
        if observer := watching():
            for settings in settings_files(observer.layout.root):
                observer.read_path(reads.FILE, settings)
        initialize(*arguments, **options)

    module.Figure.__init__ = noting_settings
