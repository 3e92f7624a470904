"""Runs Barca's steps on a Dask cluster."""
