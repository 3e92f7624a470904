"""`barca sql`."""
