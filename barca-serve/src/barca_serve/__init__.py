"""Barca's scheduler, HTTP API and web UI."""
