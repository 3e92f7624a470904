"""The files that matplotlib reads as it loads, when reads are not watched."""

from __future__ import annotations

import os

from barca.observe import untracked

PLOTTERS = ("matplotlib", "pylab", "seaborn")  # To import one of these is to load it.
_NAME = "matplotlibrc"


def settings_files(root: str) -> list[str]:
    """The project's own, whether or not it is there, and those that variables lead to."""
    with untracked():
        named, folder = os.environ.get("MATPLOTLIBRC"), os.environ.get("MPLCONFIGDIR")
        others = [named, os.path.join(named, _NAME)] if named else []
        if folder:
            from glob import escape, glob

            styles = os.path.join(escape(os.path.join(root, folder)), "stylelib", "*.mplstyle")
            others += [os.path.join(folder, _NAME), *glob(styles)]
        paths = [os.path.join(root, path) for path in others]
        return [os.path.join(root, _NAME), *filter(os.path.isfile, paths)]
