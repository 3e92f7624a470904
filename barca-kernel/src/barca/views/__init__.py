"""The JSON that the command line, the HTTP API and the `Kernel` all give."""
