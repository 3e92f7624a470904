"""Reads SQL text, as SQLite and DuckDB take it."""
