"""The handles that a person has on results and runs. A plain `get` imports only `screening`.

- `facade` is what `Kernel.control` gives, and so what the command line and HTTP call.
- `signatures` finds a node's parameters, `parameters` checks values, and `trials` joins them to a run.
- `past` finds the results that a run had, and `retries` what it left undone. Both follow
  `renames`.
- `pins`, `accepting` and `forgetting` change what is served, each as one of `actions`.
  `restorable` says whether what a step wrote can be brought back, by a pin or after a trial.
- `limits` and `deferring` take part in runs.
- `secret_names` finds secrets while indexing, `screening` and `masking` take them out of a run,
  and `mask` out of text.
"""
