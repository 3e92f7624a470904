"""What a run leaves in the ledger, and tells its caller. `journal` commits it all."""
