"""The keys of partitioned nodes, and the steps for them. `partitions` is the way in."""
