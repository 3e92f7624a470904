"""From a request to a report.

`plan` chooses the nodes. `walk` visits each step once its inputs are settled, and asks `decide`
whether a stored result stands. `dispatch` sends the others to the executor, `recorder` turns
outcomes into results, and `journal` commits them. `run` makes these parts and joins them.
"""

# `make(Record, (first, second))` takes every field. It is for the records that each step needs, as
# it takes half the time of their own constructor, which is in Python.
make = tuple.__new__
