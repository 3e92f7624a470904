"""The Python indexers: from source files to node specs, and the code that each node can reach."""
