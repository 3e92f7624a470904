"""From source files to a checked, hashed graph."""
