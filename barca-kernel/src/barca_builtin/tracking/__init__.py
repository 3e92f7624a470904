"""Judges what steps have read and written, in the process that coordinates a run."""
