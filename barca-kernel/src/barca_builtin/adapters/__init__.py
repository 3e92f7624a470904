"""Make the standard library and settings libraries report the reads that no audit event shows."""
