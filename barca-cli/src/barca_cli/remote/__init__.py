"""`--server`: has a running `barca serve` carry out a command, and prints its answer here."""
