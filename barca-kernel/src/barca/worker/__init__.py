"""Supervised worker processes and a pool of them, for executors to build on."""
