"""Barca's artifacts and sinks on S3, GCS or Azure."""
