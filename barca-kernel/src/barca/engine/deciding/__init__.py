"""Whether a stored result stands for a step, and why not. `walk` is the way in."""
