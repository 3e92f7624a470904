"""Keeps a step from seeing what its worker ran before.

`templates` says where a worker is to fork, and `footprint` whether it safely can. `tenancy` says
whether a process that has run a step may run another. It goes by the step's `reach`, which
follows the `chains` of names in its code, and by what is known of `libraries`.
"""
