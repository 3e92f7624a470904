"""Building blocks for stores: a ledger for any SQL database, and artifacts in a folder."""
