"""The Python interface: from names and functions to a request, and from a report to values."""
