"""Barca's ledger in PostgreSQL, for a team."""
