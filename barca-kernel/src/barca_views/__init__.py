"""The JSON documents that the command line, the HTTP API and the `Kernel` all give."""

from typing import Any

Document = dict[str, Any]
