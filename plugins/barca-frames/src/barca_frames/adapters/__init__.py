"""Make libraries report the files that their native code reads and writes."""
