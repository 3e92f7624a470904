"""One supervised worker process, for executors to build on."""
