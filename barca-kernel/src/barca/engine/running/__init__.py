"""The steps that have to run, on their way to workers and back. `dispatch` is the way in."""
