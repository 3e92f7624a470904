"""The serializers. Each module has `dump` and `load`."""
