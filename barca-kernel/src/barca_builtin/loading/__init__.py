"""The default graph loader: it finds the files, asks the indexers, and caches the graph."""
