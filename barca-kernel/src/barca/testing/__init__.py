"""Test kits for pipelines and for plugins."""
