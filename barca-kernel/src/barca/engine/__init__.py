"""From a request to a report.

`plan` chooses the nodes. `deciding` visits each step once its inputs are settled, and says whether
a stored result stands; `partitioning` gives it the steps of partitioned nodes. `running` sends the
other steps to the executor, and `recording` commits their results. `run` makes these parts and
joins them, and `progress` is the state that they share.
"""

# `make(Record, (first, second))` takes every field. It is for the records that each step needs, as
# it takes half the time of their own constructor, which is in Python.
make = tuple.__new__
