"""Sinks: copies of a node's current result, for other programs to read.

In the process that coordinates a run:

- `paths` says where a sink and each of its keys are.
- `environments` keeps an environment out of another's sinks.
- `update` decides what to write and to remove, and `notes` is what it remembers of that.

In a worker, by way of `barca_builtin.sinks.export`:

- `dataset` tells a dataset's own files from everyone else's.
- `places` reads and changes files, on a `disk` or a `remote` file system.
"""
