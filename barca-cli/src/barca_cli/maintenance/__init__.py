"""Looking after a store: collecting garbage, checking it, backing it up and restoring it."""
