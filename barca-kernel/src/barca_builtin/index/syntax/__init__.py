"""From the syntax tree of one top-level statement to the facts in a `Statement`, in a single pass."""
