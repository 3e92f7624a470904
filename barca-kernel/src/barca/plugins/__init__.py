"""Finds plugins by entry point, and imports each only when one of its hooks is needed."""

from barca.plugins.cache import Cache
from barca.plugins.entries import PluginEntry
from barca.plugins.installed import Installed
from barca.plugins.manager import API_VERSION, LazyCommand, Plugins, lazy, resolve

__all__ = [
    "API_VERSION", "Cache", "Installed", "LazyCommand", "PluginEntry", "Plugins", "lazy", "resolve",
]  # fmt: skip
