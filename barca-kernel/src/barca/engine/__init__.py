"""From a request to a report: plan, walk the graph, decide each step, dispatch, and record."""
