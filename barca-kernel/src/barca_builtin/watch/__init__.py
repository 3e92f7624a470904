"""Where a step's reads and writes are seen: in Python, and on Linux at the system call.

A step's Python children and the supervisor run this code too, and may have no Barca installed.
So it imports only the standard library and, by relative imports, itself. It runs on Python 3.10.
"""
