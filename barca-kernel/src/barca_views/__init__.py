"""The JSON documents that the command line, the HTTP API and the `Kernel` all give."""

from typing import Any

Document = dict[str, Any]
CLI_VERSION = 1  # Raise it with any change to what `--server` and a server say to each other.
