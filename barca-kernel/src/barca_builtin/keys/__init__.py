"""Periods, and the ways in which a key depends on the keys of an input."""
